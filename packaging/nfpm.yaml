# "make deb" builds this, from what "make install" has put in dist/root.
name: starcast
version: ${VERSION}
arch: ${GOARCH}
section: database
maintainer: The Starcast authors <starcast@example.com>
license: Apache-2.0
description: |-
  federated join proxy that speaks PostgreSQL's protocol
  Starcast makes many databases look like one PostgreSQL, and joins their
  tables where they are.
depends:
  - adduser
  - libc6
  - postgresql (>= 15) | postgresql-18 | postgresql-17 | postgresql-16 | postgresql-15
recommends:
  # The companion compiles the locales that the sources use.
  - locales
contents:
  - {src: dist/root/usr, dst: /usr, type: tree}
  - {src: packaging/starcast.service, dst: /lib/systemd/system/starcast.service, file_info: {mode: 0644}}
  - {src: packaging/starcast.yaml, dst: /etc/starcast/starcast.yaml, type: config|noreplace, file_info: {mode: 0640}}
  - {src: LICENSE, dst: /usr/share/doc/starcast/copyright, file_info: {mode: 0644}}
scripts:
  postinstall: packaging/postinst
  preremove: packaging/prerm
  postremove: packaging/postrm
