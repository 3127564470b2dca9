# Each target first installs what it needs and is missing. See scripts/install.

MODULES := . bench
# Debian's node-pg cannot be installed beside any Node.js but Debian's, so npm provides it.
CLIENTS := integration/testdata/clients
TESTFLAGS ?=
BENCHFLAGS ?=
COMPOSE ?= docker compose
PREFIX ?= /usr/local
DESTDIR ?=
ZSH_FUNCTIONS ?= site-functions
NFPM := github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
# PostgreSQL never runs as root, so it must be where any user can read it.
PG18 ?= /var/tmp/starcast-postgresql-18-$(shell id -u)

export PATH := $(CURDIR)/bin:$(PATH):/usr/sbin

.PHONY: build install uninstall deb demo test test-pg18 test-compose vet lint bench bench-engines

build:
	go build -o starcast ./cmd/proxy

root = $(DESTDIR)$(PREFIX)
# Each is a shell, and the file under share in which it looks for completions.
completions := bash:bash-completion/completions/starcast zsh:zsh/$(ZSH_FUNCTIONS)/_starcast fish:fish/vendor_completions.d/starcast.fish

install: build
	umask 022 && mkdir -p '$(root)/bin' '$(root)/share/doc/starcast'
	install -m 755 starcast '$(root)/bin'
	install -m 644 packaging/starcast.yaml docs/*.* '$(root)/share/doc/starcast'
	umask 022 && for pair in $(completions); do \
		file='$(root)/share'/$${pair#*:}; mkdir -p "$${file%/*}" && ./starcast completion $${pair%:*} >"$$file" || exit; \
	done

uninstall:
	rm -rf '$(root)/bin/starcast' '$(root)/share/doc/starcast'
	for pair in $(completions); do rm -f '$(root)/share'/$${pair#*:}; done

# Leaves dist/starcast_VERSION_ARCH.deb.
deb:
	rm -rf dist/root
	$(MAKE) install DESTDIR=dist/root PREFIX=/usr ZSH_FUNCTIONS=vendor-completions
	VERSION=$$(./starcast version | cut -d ' ' -f 2) GOARCH=$$(go env GOARCH) \
		go run $(NFPM) package --config packaging/nfpm.yaml --packager deb --target dist

demo: build
	@scripts/install run
	@./starcast demo

# For example: make test TESTFLAGS='-run TestCases/edge/one'
test:
	@scripts/install run test
	@test -d $(CLIENTS)/node_modules/pg || npm ci --prefix $(CLIENTS) --silent --no-audit --no-fund --ignore-scripts
	go test -timeout 15m ./... $(TESTFLAGS)

test-pg18:
	@scripts/install-pg18 '$(PG18)'
	STARCAST_PG_BIN='$(PG18)/bin' $(MAKE) test

# Runs the scenarios of TestCompose on containers. make test runs them on processes.
test-compose:
	@scripts/install run
	go test -count 1 -timeout 30m -v ./integration -run '^TestCompose$$' -compose '$(COMPOSE)'

vet:
	for module in $(MODULES); do go -C $$module vet ./... || exit; done

lint:
	@scripts/install-lint
	for module in $(MODULES); do (cd $$module && golangci-lint run ./...) || exit; done

# For example: make bench BENCHFLAGS='-suites tpch -scale 10'. BENCHFLAGS=-h lists the flags.
bench: build
	@scripts/install run
	go -C bench build -o ../bin/bench .
	bin/bench $(BENCHFLAGS)

# Installs ClickHouse and Spark in bin/engines, where the benchmark looks for them.
bench-engines:
	@scripts/install-engines bin/engines
