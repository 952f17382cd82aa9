"""A collector for prometheus_client: REGISTRY.register(Collector(cache))."""

from collections.abc import Iterable
from typing import Any

from prometheus_client.parser import text_string_to_metric_families

from ._cache import Cache


class Collector:
    """The metrics of one cache in this process. Each sample also gets the given labels."""

    def __init__(self, cache: Cache, **labels: str) -> None:
        self._cache = cache
        self._labels = labels

    def describe(self) -> Iterable[Any]:
        """Without it, registering would collect, and so start the cache before a fork."""
        return []

    def collect(self) -> Iterable[Any]:
        parse: Any = text_string_to_metric_families
        for family in parse(self._cache.prometheus()):
            for sample in family.samples:
                sample.labels.update(self._labels)
            yield family
