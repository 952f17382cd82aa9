"""A caller can never change what the next one gets, and the first answer equals the later ones."""

import collections
import dataclasses
import datetime
import decimal
import enum
import gc
import json
import pickle
import random
import threading
import tracemalloc
import uuid
import weakref

import pytest
import tierce
from servers import wait_until

Point = collections.namedtuple("Point", "x y")


class Colour(enum.Enum):
    RED = 1


@dataclasses.dataclass
class Order:
    lines: object


@dataclasses.dataclass(frozen=True)
class Frozen:
    lines: object


@dataclasses.dataclass(frozen=True, slots=True)
class Sealed:
    lines: object


@dataclasses.dataclass(slots=True)
class Slotted:
    lines: object


class Text(str):
    pass


class NeedsTwo(Exception):
    def __init__(self, a, b):
        super().__init__(a)


def reads(cache, value, **options):
    space = cache.space(f"s{uuid.uuid4().hex}", **options)
    return [space.get_or_load(1, lambda: value) for _ in range(5)]


@pytest.mark.parametrize(
    "value",
    ["text", b"bytes", 2**80, (1, ("a", None)), frozenset([(1, 2)]), Point(1, "a"), Sealed((1,))]
    + [(uuid.uuid4(), decimal.Decimal(1), datetime.datetime.now(datetime.UTC), Colour.RED, int)],
)
def test_what_is_immutable_is_shared(local, value):
    answers = reads(local, value)
    assert answers == [value] * 5
    assert answers[-1] is answers[-2]


def mutables(value, found):
    """Adds the id of each part that a caller could change."""
    if isinstance(value, dict | list | set | bytearray | Order | Frozen | Slotted | Text):
        found.append(id(value))
    if isinstance(value, dict):
        value = list(value.values())
    if hasattr(value, "lines"):
        value = [value.lines]
    for member in value if isinstance(value, list | tuple) else ():
        mutables(member, found)
    return found


def random_value(draw, depth=0):
    if depth > 3 or draw.random() < 0.25:
        return draw.choice([1, "a", None, 2.5, (), {1, 2}, bytearray(b"a"), Text("a"), Colour.RED])
    members = [random_value(draw, depth + 1) for _ in range(draw.randrange(4))]
    if members and draw.random() < 0.05:
        members.append(members[0])
    named = dict(enumerate(members))
    rare = [Frozen(members), Sealed(members), Slotted(members), Point(members, 1)]
    rare.append(collections.OrderedDict(named))
    return draw.choice([members, tuple(members), named, Order(members)] * 8 + rare)


def test_no_two_callers_share_anything_mutable(local):
    draw = random.Random(1)
    for _ in range(400):
        value = random_value(draw)
        answers = reads(local, value)
        assert [repr(answer) for answer in answers] == [repr(value)] * 5
        parts = [set(mutables(answer, [])) for answer in [value, *answers]]
        assert {len(each) for each in parts} == {len(parts[0])}
        assert len(set().union(*parts)) == 6 * len(parts[0])


def test_cycles_deep_values_and_shared_branches_come_back_whole(local):
    ring = []
    ring.append(ring)
    assert all(answer[0] is answer for answer in reads(local, ring))
    deep, doubled = [], ()
    for _ in range(150):
        deep = [deep]
    assert reads(local, deep) == [deep] * 5
    for _ in range(60):
        doubled = (doubled, doubled)
    for share in (False, True):
        assert all(answer[0] is answer[1] for answer in reads(local, doubled, share=share))


class Counting:
    def __init__(self):
        self.decoded = []

    dumps = staticmethod(pickle.dumps)

    def loads(self, data):
        self.decoded.append(data)
        return pickle.loads(data)


def test_a_hit_decodes_nothing(local):
    for value, share in [({"a": [1]}, False), (Order([{}]), False), (Slotted([]), True)]:
        codec = Counting()
        answers = reads(local, value, codec=codec, share=share)
        assert len(codec.decoded) == 2
        assert (answers[-1] is answers[-2]) == share


def test_a_kept_object_goes_with_its_entry(open_cache):
    here, there = open_cache(), open_cache()
    space, same = here.space("order", share=True), there.space("order")
    drops = [lambda: space.invalidate(1), lambda: same.set(1, Order(2)), here.close]
    for drop in drops:
        space.set(1, Order(1))
        kept = weakref.ref(space.peek(1))
        assert kept() is space.peek(1)
        drop()
        wait_until(lambda kept=kept: kept() is None or (here.stats() and False))


def test_kept_objects_count_toward_memory():
    with tierce.Cache.local(memory="2MiB") as cache:
        order = cache.cached("order")(lambda id: [{"n": f"{id}-{n}"} for n in range(20)])
        order(0)
        tracemalloc.start()
        for id in range(1500):
            order(id), order(id)
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert 1 << 20 < held < cache.stats()["memory_bytes"] <= 2 << 20


@pytest.mark.parametrize(
    "value, codec",
    [(threading.Lock(), None), (lambda: 1, None), (NeedsTwo(1, 2), None)]
    + [({1, 2}, json), ((1, 2), json), ({1: "a"}, json), ([(1,)], json)],
)
def test_a_value_that_would_not_come_back_is_an_error(local, value, codec):
    space = local.space("order", codec=codec)
    for act in (lambda: space.get_or_load(1, lambda: value), lambda: space.set(1, value)):
        with pytest.raises(tierce.EncodeError, match=f"order: .* this {type(value).__name__}"):
            act()
    assert local.stats()["flights"] == 0


def test_another_codec_is_another_schema(open_cache):
    as_json, pickled = open_cache().space("order", codec=json), open_cache().space("order")
    value = as_json.get_or_load(1, lambda: {"a": [1.5, float("nan")]})
    assert repr(value) == repr(as_json.peek(1)) == "{'a': [1.5, nan]}"
    assert pickled.peek(1) is None


def test_a_value_that_can_no_longer_be_decoded_is_a_miss(open_cache, monkeypatch):
    old, new = open_cache().space("order"), open_cache().space("order")
    old.set(1, Order(1))
    old.set(2, Order(2))
    monkeypatch.delitem(globals(), "Order")
    assert new.peek(1) is None
    assert new.get_or_load(1, lambda: "new") == new.peek(1) == "new"
    assert new.get_many([2], lambda ids: {2: "new"}) == {2: "new"}
