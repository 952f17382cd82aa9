"""Times a Django view that makes ten cache reads, with the Redis cache at each URL in turn.

Usage: view.py ROUNDS URL... Each line has one URL's nanoseconds for a request, in each round.
"""

import io
import random
import sys
import time
from typing import Any

import django
from django.conf import settings
from django.core.cache import caches
from django.core.handlers.wsgi import WSGIHandler
from django.http import JsonResponse
from django.urls import path

PRODUCTS, READS, SECONDS = 1000, 10, 0.4


def page(_request: Any, cache: str) -> Any:
    products = [caches[cache].get(f"product:{n}") for n in random.sample(range(PRODUCTS), READS)]
    return JsonResponse({"total": sum(product["price"] for product in products)})


urlpatterns = [path("<cache>", page)]


def time_requests(application: Any, cache: str) -> float:
    environment = {"REQUEST_METHOD": "GET", "PATH_INFO": f"/{cache}", "wsgi.input": io.BytesIO()}
    began, count = time.perf_counter(), 0
    while time.perf_counter() < began + SECONDS:
        response = application(dict(environment), lambda *_: None)
        response.close()
        assert response.status_code == 200
        count += 1
    return 1e9 * (time.perf_counter() - began) / count


def main() -> None:
    rounds, *urls = sys.argv[1:]
    backend = "django.core.cache.backends.redis.RedisCache"
    named = {f"c{n}": {"BACKEND": backend, "LOCATION": url} for n, url in enumerate(urls)}
    settings.configure(ROOT_URLCONF=__name__, CACHES=named)
    django.setup()
    application = WSGIHandler()
    products = {f"product:{n}": {"name": "x" * 200, "price": n} for n in range(PRODUCTS)}
    for cache in named:
        caches[cache].set_many(products, timeout=None)
        time_requests(application, cache)
    turns = [[time_requests(application, cache) for cache in named] for _ in range(int(rounds))]
    for figures in zip(*turns, strict=True):
        print(*figures)


if __name__ == "__main__":
    main()
