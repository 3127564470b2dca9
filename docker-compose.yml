# Three peers, a dimension database and three shards, with sample data.
#
#   docker compose up --wait
#   psql postgres://starcast:starcast@127.0.0.1:6432/starcast
#
# The default passwords are public, so ports are published on loopback only.
name: starcast

x-database: &database
  image: ${POSTGRES_IMAGE:-postgres:17}
  healthcheck:
    # The server takes no TCP connection until it is seeded.
    test: [CMD, pg_isready, --host, 127.0.0.1]
    interval: 2s
    start_period: 120s

x-database-environment: &database-environment
  POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-postgres}
  READER_PASSWORD: ${READER_PASSWORD:-reader}

x-shard: &shard
  <<: *database
  volumes:
    - ./compose/reader.sql:/docker-entrypoint-initdb.d/reader.sql:ro
    - ./compose/sales.sql:/docker-entrypoint-initdb.d/sales.sql:ro

x-peer: &peer
  build:
    context: .
    args:
      BASE_IMAGE: ${BASE_IMAGE:-debian:trixie-slim}
  command: [serve, --config, /etc/starcast/starcast.yaml]
  volumes:
    - ./compose/starcast.yaml:/etc/starcast/starcast.yaml:ro
  depends_on:
    crm: {condition: service_healthy}
    sales-1: {condition: service_healthy}
    sales-2: {condition: service_healthy}
    sales-3: {condition: service_healthy}
  healthcheck:
    test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:6480/readyz"]
    interval: 2s
    start_period: 60s
  stop_grace_period: 35s

x-peer-environment: &peer-environment
  STARCAST_PASSWORD: ${STARCAST_PASSWORD:-starcast}
  STARCAST_CLUSTER_SECRET: ${STARCAST_CLUSTER_SECRET:-a secret for trying things out}
  READER_PASSWORD: ${READER_PASSWORD:-reader}

services:
  crm:
    <<: *database
    environment: {<<: *database-environment, POSTGRES_DB: crm}
    volumes:
      - ./compose/reader.sql:/docker-entrypoint-initdb.d/reader.sql:ro
      - ./compose/crm.sql:/docker-entrypoint-initdb.d/crm.sql:ro
  sales-1:
    <<: *shard
    environment: {<<: *database-environment, POSTGRES_DB: shop, SHARD: "1"}
  sales-2:
    <<: *shard
    environment: {<<: *database-environment, POSTGRES_DB: shop, SHARD: "2"}
  sales-3:
    <<: *shard
    environment: {<<: *database-environment, POSTGRES_DB: shop, SHARD: "3"}

  peer-a:
    <<: *peer
    environment: {<<: *peer-environment, PEER: peer-a}
    ports: ["127.0.0.1:6432:6432", "127.0.0.1:6480:6480"]
  peer-b:
    <<: *peer
    environment: {<<: *peer-environment, PEER: peer-b}
    ports: ["127.0.0.1:6433:6432", "127.0.0.1:6481:6480"]
  peer-c:
    <<: *peer
    environment: {<<: *peer-environment, PEER: peer-c}
    ports: ["127.0.0.1:6434:6432", "127.0.0.1:6482:6480"]
