# The sidecar's config; see tierce(1). Every user can read this file, so put secrets in
# /etc/tierce/environment. A line with no blank after its # is an example to switch on.

listen: 127.0.0.1:6380
state_dir: /var/lib/tierce
memory: 256MiB

# Metrics, the dashboard and `tierce status`.
#admin:
#  listen: 127.0.0.1:9380
#  token: ${ADMIN_TOKEN}

# Without Redis, this sidecar shares neither values nor invalidations with others.
#redis:
#  url: redis://127.0.0.1:6379

#origins:
#  main:
#    url: ${DATABASE_URL}
#    max_loads: 16

spaces:
  # Clients fill this space: SET report:7 ...
  report:
    ttl: 10m

  # This one reads through: GET order:7, and DEL order:7 after each commit.
#  order:
#    id: int
#    query: SELECT id, status, total FROM orders WHERE id = :id
