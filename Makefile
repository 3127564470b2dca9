# Each target first installs what it needs and is missing. See scripts/install.

MODULES := . bench
TESTFLAGS ?=
BENCHFLAGS ?=
# PostgreSQL never runs as root, so it must be where any user can read it.
PG18 ?= /var/tmp/starcast-postgresql-18-$(shell id -u)

export PATH := $(CURDIR)/bin:$(PATH):/usr/sbin

.PHONY: build demo test test-pg18 vet lint bench bench-engines

build:
	go build -o starcast ./cmd/proxy

demo: build
	@scripts/install run
	@./starcast demo

# For example: make test TESTFLAGS='-run TestCases/edge/one'
test:
	@scripts/install run test
	go test -timeout 15m ./... $(TESTFLAGS)

test-pg18:
	@scripts/install-pg18 '$(PG18)'
	STARCAST_PG_BIN='$(PG18)/bin' $(MAKE) test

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
