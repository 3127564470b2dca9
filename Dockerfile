# One peer, with the PostgreSQL that it runs as its companion.
#
# BASE_IMAGE must have apt, and a C library no older than BUILD_IMAGE's.
ARG BUILD_IMAGE=golang:1.26-bookworm
ARG BASE_IMAGE=debian:trixie-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN go build -o /starcast ./cmd/proxy

FROM ${BASE_IMAGE}
COPY scripts/install scripts/packages /tmp/scripts/
RUN /tmp/scripts/install run image \
	&& rm -rf /tmp/scripts /var/lib/apt/lists/* \
	&& useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin starcast
COPY --from=build /starcast /usr/local/bin/starcast

USER 10001:10001
# A container's loopback is out of everyone's reach. Publishing a port is what opens it.
ENV STARCAST_LISTEN=0.0.0.0:6432 STARCAST_HTTP=0.0.0.0:6480
EXPOSE 6432 6480 7946 7946/udp 7947
HEALTHCHECK --interval=5s --start-period=60s CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:6480/readyz"]
# tini reaps the backends that a crashed companion leaves.
ENTRYPOINT ["tini", "--", "starcast"]
CMD ["serve", "--config", "/etc/starcast/starcast.yaml"]
