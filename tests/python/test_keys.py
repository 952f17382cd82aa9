"""Keys from arguments, and bad input."""

import datetime
import decimal
import enum
import itertools
import uuid

import pytest
import tierce
from servers import wait_until

ID = uuid.UUID("0e9b5c1a-7f00-4d2b-9c3e-00000000a1f0")


class Colour(enum.Enum):
    RED = 1


class Size(enum.IntEnum):
    SMALL = 7


def test_no_two_values_share_a_key(local):
    values = [None, True, False, "", 0, 1, -1, 1.0, 2**70, -(2**63), "None", "True", "null", "01"]
    values += [":", "%3A", "%", "a:b", "a", b"a", b"", b":", "\xff", "\xffnull", "\udc80", "\0", ID]
    values += [Colour.RED, decimal.Decimal(1), datetime.date(2024, 3, 1), datetime.time(1)]
    values += [datetime.datetime(2024, 3, 1), datetime.datetime(2024, 3, 1, tzinfo=datetime.UTC)]
    numbers = itertools.count()
    one = local.cached("one")(lambda a: next(numbers))
    assert [one(value) for value in values] == list(range(len(values)))
    two = local.cached("two")(lambda a, b: next(numbers))
    assert len({two(a, b) for a in values for b in values}) == len(values) ** 2


@pytest.mark.parametrize(
    "value, text",
    [(7, "7"), (-(2**70), str(-(2**70))), (Size.SMALL, "7"), (ID, str(ID))]
    + [(datetime.date(2024, 3, 1), "2024-03-01"), ("a:b%", "a%3Ab%25"), ("é", "é")],
)
def test_a_key_is_written_as_the_sidecar_writes_it(cache, redis_server, value, text):
    cache.cached("order")(lambda a, b: 1).set(1, value, "x:y")
    assert redis_server.client()("EXISTS", f"tierce:order:{text}:x:y") == 1


def test_types_give_normal_forms_to_keys_and_tags(local):
    numbers = itertools.count()

    @local.cached("order", id=["int", "uuid", "text_ci", "date"], tags="shop:{shop}")
    def order(shop, id, name, day):
        return next(numbers)

    assert order("+001", ID.hex.upper(), "JOSE", "2024-3-1") == 0
    assert order(True, ID, "jose", datetime.date(2024, 3, 1)) == 0
    local.invalidate_tag("shop:1")
    assert order(1, ID, "jose", 20240301) == 1
    with pytest.raises(ValueError, match="id cannot be part of a key: it is not a valid uuid"):
        order(1, 7, "jose", "2024-03-01")


def test_a_del_at_a_sidecar_reaches_the_copy(cache, redis_server, start_sidecar):
    config = {"redis": {"url": redis_server.url}, "spaces": {"order": {"id": ["a int", "b int"]}}}
    client = start_sidecar(config).wait_for_redis().client()
    numbers = itertools.count()
    order = cache.cached("order", id=["int", "int"])(lambda shop, id: next(numbers))
    assert client("SET", "order:1:7", "no pickle") == "OK"
    cache.sync()
    assert order(1, 7) == order(1, 7) == 0
    client("DEL", "order:01:007")
    wait_until(lambda: order(1, 7) > 0)


def test_templates(local):
    @local.cached("order", key="v2:shop-{shop}:{id}")
    def order(connection, shop, *rest, id=3, **more):
        return connection

    assert order("first", 1) == order("second", 1, 2, id=3, other=4) == "first"
    local.invalidate("order:v2:shop-1:3")
    assert order("third", 1) == "third"
    with pytest.raises(TypeError, match="shop is None"):
        order("first", None)


def decorate(function=lambda a, b: 1, name="order", **options):
    return lambda cache: cache.cached(name, **options)(function)


def generator():
    yield 1


@pytest.mark.parametrize(
    "act, error, words",
    [
        (lambda _: tierce.Cache(None), ValueError, r"Cache.local\(\)"),
        (lambda _: tierce.Cache("http://x"), ValueError, "redis"),
        (lambda _: tierce.Cache(b"redis://x"), TypeError, "URL of Redis"),
        (lambda _: tierce.Cache.local(memroy="1MiB"), TypeError, "memroy; is it memory"),
        (lambda _: tierce.Cache.local(memory="lots"), ValueError, "memory: .*lots"),
        (lambda _: tierce.Cache.local(memory=[]), TypeError, "memory"),
        (lambda _: tierce.Cache.local(namespace="a\0"), ValueError, "namespace"),
        (lambda _: tierce.Cache.local(ttl="1m"), TypeError, "ttl is not an option of the cache"),
        (decorate(memory="1MiB"), TypeError, "memory is an option of the cache"),
        (decorate(ttl="10 parsecs"), ValueError, "ttl"),
        (decorate(ttl=0), ValueError, "ttl cannot be zero"),
        (decorate(ttl=float("nan")), ValueError, "ttl"),
        (decorate(ttl=None), TypeError, "ttl"),
        (decorate(name="a b"), ValueError, "blank"),
        (decorate(name=generator), TypeError, "needs a name"),
        (decorate(id="int"), ValueError, "1 types, and the key has 2"),
        (decorate(id=["int", "real"]), ValueError, "real"),
        (decorate(key="{c}"), ValueError, "no argument c"),
        (decorate(key="{a}-{b}"), ValueError, "colon"),
        (decorate(key="{a"), ValueError, "key"),
        (decorate(key="{a.__class__()}"), ValueError, "not {name}"),
        (decorate(tags=["{c}"]), ValueError, "no argument c"),
        (decorate(tags=[7]), TypeError, "tags"),
        (decorate(codec="json"), TypeError, "dumps and loads"),
        (decorate(stale_on="KeyError"), TypeError, "stale_on"),
        (decorate(origin="database"), TypeError, "origin"),
        (decorate(all_keys=[1]), TypeError, "all_keys"),
        (decorate(generator), TypeError, "generator"),
        (decorate(lambda self, id: 1), TypeError, "self cannot be part"),
        (decorate(lambda *ids: 1), TypeError, "ids cannot be part"),
        (decorate(lambda a, b, c, d, e, f, g, h, i: 1), ValueError, "at most 8"),
        (lambda cache: [cache.space("a"), cache.space("a")], ValueError, "open already"),
        (lambda cache: decorate()(cache)(1, [2]), TypeError, "b cannot be part of a key: a list"),
        (lambda cache: decorate()(cache)("x" * 2000, 1), ValueError, "a cannot .* 1024 bytes"),
        (lambda cache: decorate()(cache).invalidate_prefix(1, 2, 3), TypeError, "3 were given"),
        (lambda cache: decorate(tags="t:{b}", key="{a}")(cache)(1, []), TypeError, "b cannot"),
        (lambda cache: decorate(tags="{a}")(cache)("x" * 300, 1), ValueError, "tag"),
        (lambda cache: cache.space("a", parts=2).peek(1), TypeError, "1 were given"),
        (lambda cache: cache.space("a").set(1, 1, ttl="400d"), ValueError, "365 days"),
        (lambda cache: cache.space("a").set(1, 1, tags=map(str, range(99))), ValueError, "32 tags"),
        (lambda cache: cache.space("a").set(1, 1, version=-1), ValueError, "version"),
        (lambda cache: cache.invalidate_tag(7), TypeError, "tag must be a str"),
        (lambda cache: cache.invalidate_tag(""), ValueError, "tag is empty"),
        (lambda cache: cache.set_mode("fast"), ValueError, "fast"),
        (lambda cache: cache.sync("soon"), ValueError, "timeout"),
    ],
)
def test_bad_input_names_its_cause(local, act, error, words):
    with pytest.raises(error, match=words):
        act(local)
    assert local.stats()["flights"] == 0


def test_the_native_module_survives_misuse(local):
    from tierce import _native

    space = local.space("a")._reader.space
    cache = local._link.native
    other = tierce.Cache.local().space("a")._reader.space
    request = cache.request(_native.OP_FETCH, space, b"1")
    function = local.cached("b")(lambda id: id)
    odd = [None, 0, -1, 99, 2**70, "a", b"", b"a", (), (1,), (("a", 1),), space, other, request]
    for target in [space, request, cache.queue(), _native, function, cache]:
        for name in sorted(dir(target), key=lambda name: name == "close"):
            if name.startswith("__") and name not in ("__call__", "__new__", "__get__"):
                continue
            for count in range(4):
                for arguments in itertools.product(odd, repeat=count):
                    try:
                        result = getattr(target, name)(*arguments)
                        getattr(result, "close", int)()
                    except Exception:
                        pass
    with pytest.raises(tierce.Closed):
        function(1)
