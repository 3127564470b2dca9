# Starcast's configuration. Only sources is required, and ${NAME} reads the
# environment. Try a change with "starcast check --config FILE", and apply it
# with SIGHUP ("systemctl reload starcast").

listen: 127.0.0.1:6432 # PostgreSQL clients; the database is named starcast
http: 127.0.0.1:6480   # the console, /metrics, /healthz and /readyz
# memory_limit: 4GB    # default: half of the machine

users:
  - {name: starcast, password: "${STARCAST_PASSWORD}", admin: true}
  # - {name: marketing, password: "${MARKETING_PASSWORD}", allow: [crm.customer, "sales.*"]}

# Each source is a schema. Put your own in place of this one.
sources:
  crm:
    url: postgres://reader@localhost/crm
  # sales:
  #   shards:
  #     - url: postgres://reader@sales-1.example.com/shop
  #     - url: postgres://reader@sales-2.example.com/shop
  #   tables:
  #     orders: {shard_key: order_id, cache: true}
  #     currency: {replicated: true}

log:
  slow_query: 10s

# tls: {cert: /etc/starcast/cert.pem, key: /etc/starcast/key.pem}

# cluster:
#   gossip: 192.0.2.1:7946
#   flight: 192.0.2.1:7947
#   join: ["192.0.2.2:7946"]
#   secret: "${STARCAST_CLUSTER_SECRET}"
