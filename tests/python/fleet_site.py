"""A Django site for test_servers.py, under WSGI and ASGI."""

import os
import time
from pathlib import Path

import tierce
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.cache import cache
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path

URL = os.environ["REDIS_URL"]
PATIENT = {"redis_timeout": "2s"}  # for a busy machine
settings.configure(
    CACHES={
        "default": {"BACKEND": "tierce.django.TierceCache", "LOCATION": URL, "OPTIONS": PATIENT}
    },
    ALLOWED_HOSTS=["*"],
    ROOT_URLCONF=__name__,
)
wsgi, asgi = get_wsgi_application(), get_asgi_application()
functions = tierce.Cache(URL, **PATIENT)


def load(name):
    """Notes itself in a file, and lasts until the test has made another."""
    with open("loads", "a") as loads:
        print(name, file=loads)
    while not Path(f"release-{name}").exists():
        time.sleep(0.005)
    return name


cached_load = functions.cached("order")(load)


def answer(value):
    return HttpResponse(f"{os.getpid()} {value}")


def arrive(name):
    with open(f"arrivals-{name}", "a") as arrivals:
        print(os.getpid(), file=arrivals)


def stampede(request, name):
    arrive(name)
    if name.startswith("function"):
        return answer(cached_load(name))
    return answer(cache.get_or_set(name, lambda: load(name)))


async def read_awaited(request):
    return answer(await cache.aget("count"))


urlpatterns = [
    path("stampede/<name>", stampede),
    path("write/<int:count>", lambda request, count: answer(cache.set("count", count))),
    path("read", lambda request: answer(cache.get("count"))),
    path("read-awaited", read_awaited),
]

# With --preload, workers inherit a cache that is running, and a context that has synced.
cache.get("count")
functions.sync()
