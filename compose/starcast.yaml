# The configuration of every peer in docker-compose.yml. PEER is its host's name.
listen: 0.0.0.0:6432
http: 0.0.0.0:6480
memory_limit: 512MB

users:
  - {name: starcast, password: "${STARCAST_PASSWORD}", admin: true}

sources:
  crm:
    url: "postgres://reader:${READER_PASSWORD}@crm/crm"
  sales:
    shards:
      - {url: "postgres://reader:${READER_PASSWORD}@sales-1/shop", peer: peer-a}
      - {url: "postgres://reader:${READER_PASSWORD}@sales-2/shop", peer: peer-b}
      - {url: "postgres://reader:${READER_PASSWORD}@sales-3/shop", peer: peer-c}
    tables:
      orders: {shard_key: order_id}

cluster:
  name: "${PEER}"
  gossip: 0.0.0.0:7946
  flight: 0.0.0.0:7947
  advertise_gossip: "${PEER}"
  join: ["peer-a:7946", "peer-b:7946", "peer-c:7946"]
  secret: "${STARCAST_CLUSTER_SECRET}"
