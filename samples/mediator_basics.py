"""Commands, queries and streams, with a singleton, a provider and headers."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import NewType

from pydantic import BaseModel, PositiveInt

from ferrite import Command, Ferrite, Headers, Query, StreamQuery

User = NewType("User", str)


class Restock(BaseModel, Command):
    sku: str
    quantity: PositiveInt


@dataclass(frozen=True)
class CountStock(Query[int]):
    sku: str


@dataclass(frozen=True)
class ListLowStock(StreamQuery[str]):
    below: int


@dataclass
class Warehouse:
    stock: dict[str, int] = field(default_factory=dict)


def current_user(headers: Headers) -> User:
    return User(headers.get("user", "anonymous"))


async def restock(command: Restock, warehouse: Warehouse, user: User) -> None:
    warehouse.stock[command.sku] = warehouse.stock.get(command.sku, 0) + command.quantity
    print(f"{user} added {command.quantity} x {command.sku}")


async def count_stock(query: CountStock, warehouse: Warehouse) -> int:
    return warehouse.stock.get(query.sku, 0)


async def list_low_stock(query: ListLowStock, warehouse: Warehouse) -> AsyncIterator[str]:
    for sku, quantity in sorted(warehouse.stock.items()):
        if quantity < query.below:
            yield sku


async def main() -> None:
    host = (
        Ferrite.builder()
        .service(Warehouse())
        .provider(current_user)
        .handler(restock)
        .handler(count_stock)
        .handler(list_low_stock)
        .build()
    )
    async with host:
        await host.bus.invoke(Restock(sku="bolt", quantity=40), headers={"user": "night-shift"})
        await host.bus.invoke(Restock(sku="nut", quantity=3))
        print(f"bolts in stock: {await host.bus.invoke(CountStock('bolt'))}")
        async for sku in host.bus.stream(ListLowStock(below=10)):
            print(f"running low: {sku}")


if __name__ == "__main__":
    asyncio.run(main())
