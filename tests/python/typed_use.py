"""What mypy --strict must see. An ignore that is not needed is an error too."""

import json
from typing import assert_type

import tierce

cache = tierce.Cache.local(memory="1MiB")


@cache.cached("order", ttl="10m", codec=json)
def order(shop: int, id: int, *, full: bool = False) -> str | None:
    return None


@cache.cached("price")
async def price(sku: str) -> float:
    return 1.0


@order.batch
def orders(keys: list[tuple[int, int]]) -> dict[tuple[int, int], str]:
    return {}


async def main() -> None:
    assert_type(order(1, id=7, full=True), str | None)
    assert_type(order.answer(1, 7).value, str | None)
    assert_type(order.invalidate(1, 7), tierce.Write)
    assert_type(orders([(1, 7)]), dict[tuple[int, int], str | None])
    assert_type(await price("a"), float)
    assert_type(await price.invalidate(sku="a"), tierce.Write)
    assert_type(cache.space("page").get_or_load(1, lambda: [1]), list[int])

    order("1", 7)  # type: ignore[arg-type]
    order(1)  # type: ignore[call-arg]
    order.invalidate(1, id=7.5)  # type: ignore[arg-type]
    order.set(5, 1, 7)  # type: ignore[arg-type]
    await price(1)  # type: ignore[arg-type]
