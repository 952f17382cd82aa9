"""As typed_use.py, for methods, which Debian's mypy is too old to bind."""

from typing import assert_type

from typed_use import cache


class Shop:
    @cache.cached("name", key="{language}")
    def name(self, language: str) -> bytes:
        return b""

    @cache.cached("size", key="")
    async def size(self) -> int:
        return 1


async def main() -> None:
    assert_type(Shop().name("en"), bytes)
    assert_type(Shop().name.peek("en"), bytes | None)
    assert_type(await Shop().size(), int)
    Shop().name(1)  # type: ignore[arg-type]
