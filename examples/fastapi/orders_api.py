"""Orders from SQLite, cached in each worker and in Redis.

uvicorn orders_api:app --workers 4
"""

import asyncio
import contextlib
import os
import sqlite3
from dataclasses import dataclass
from typing import Any

import tierce
from fastapi import FastAPI, HTTPException, Response

app = FastAPI()
cache = tierce.Cache(os.environ.get("REDIS_URL", "redis://127.0.0.1"))


@dataclass
class Order:
    id: int
    status: str
    total: int


def query(sql: str, *values: object) -> Any:
    path = os.environ.get("SHOP_DB", "../shop.db")
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        return database.execute(sql, values).fetchone()


@cache.cached("order", ttl="10m")
async def order(id: int) -> Order | None:
    row = await asyncio.to_thread(query, "SELECT id, status, total FROM orders WHERE id = ?", id)
    return Order(*row) if row else None


@app.get("/orders/{id}")
async def show(id: int) -> Order:
    found = await order(id)
    if found is None:
        raise HTTPException(404, "no such order")
    return found


@app.post("/orders/{id}/ship", status_code=204)
async def ship(id: int) -> None:
    await asyncio.to_thread(query, "UPDATE orders SET status = 'shipped' WHERE id = ?", id)
    await order.invalidate(id)  # after the commit


@app.get("/metrics")
async def metrics() -> Response:
    return Response(cache.prometheus(), media_type="text/plain")
