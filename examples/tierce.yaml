redis:
  url: ${REDIS_URL}
origins:
  main:
    url: sqlite:shop.db
spaces:
  order:detail:
    id: int
    query: SELECT id, status, total FROM orders WHERE id = :id
    batch_query: SELECT id, status, total FROM orders WHERE id IN (:ids)
  customer:spending: # no query: python/spending.py loads it
    id: int
    load_timeout: 20s
