import sys

import redis

cache = redis.Redis.from_url(sys.argv[1], decode_responses=True)


def pipeline(*keys):
    batch = cache.pipeline()  # by default inside MULTI and EXEC
    batch.delete(keys[0])
    for key in keys:
        batch.get(key)
    return batch.execute()


operations = {
    "get": lambda key: [cache.get(key)],
    "mget": lambda *keys: cache.mget(keys),
    "del": lambda *keys: [cache.delete(*keys)],
    "set": lambda key, value: [cache.set(key, value, ex=60) and "OK"],
    "pipeline": pipeline,
    "call": cache.execute_command,
}
for line in sys.stdin:
    name, *words = line.split()
    try:
        reply = operations[name](*words)
    except redis.ResponseError as error:
        reply = ["error", error]
    fields = reply if isinstance(reply, list) else [reply]
    print(*("nil" if field is None else field for field in fields), sep="\t", flush=True)
