"""Orders from SQLite through Django's cache, as a whole project in one file.

gunicorn orders_site:application --workers 4
"""

import os
from typing import Any

from django.conf import settings
from django.core.cache import cache
from django.core.wsgi import get_wsgi_application
from django.db import connection, transaction
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.urls import path
from tierce.django import delete_on_commit

settings.configure(
    CACHES={
        "default": {
            "BACKEND": "tierce.django.TierceCache",
            "LOCATION": os.environ.get("REDIS_URL", "redis://127.0.0.1"),
        }
    },
    DATABASES={
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": os.environ.get("SHOP_DB", "../shop.db"),
        }
    },
    ALLOWED_HOSTS=["127.0.0.1", "localhost"],
    ROOT_URLCONF=__name__,
)


def load_order(id: int) -> dict[str, Any] | None:
    with connection.cursor() as cursor:
        cursor.execute("SELECT id, status, total FROM orders WHERE id = %s", [id])
        row = cursor.fetchone()
    return dict(zip(["id", "status", "total"], row, strict=True)) if row else None


def show(request: HttpRequest, id: int) -> HttpResponse:
    order = cache.get_or_set(f"order:{id}", lambda: load_order(id), timeout=600)
    if order is None:
        raise Http404("no such order")
    return JsonResponse(order)


def ship(request: HttpRequest, id: int) -> HttpResponse:
    if request.method != "POST":
        return HttpResponse(status=405)
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("UPDATE orders SET status = 'shipped' WHERE id = %s", [id])
        delete_on_commit(f"order:{id}")
    return HttpResponse(status=204)


urlpatterns = [path("orders/<int:id>", show), path("orders/<int:id>/ship", ship)]
application = get_wsgi_application()
