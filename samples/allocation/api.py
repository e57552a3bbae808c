"""The HTTP API. It stores background work, and leaves it to the worker."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse

from .app import host
from .messages import AddBatch, Allocate, GetAllocations
from .storage import DuplicateBatchError, UnknownStockError


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    await host.start(consume=False)
    yield
    await host.stop()


app = FastAPI(lifespan=lifespan)


@app.post("/batches", status_code=204)
async def post_batch(command: AddBatch) -> None:
    await host.bus.invoke(command)


@app.post("/allocations", status_code=201)
async def post_allocation(command: Allocate) -> str:
    batch = await host.bus.invoke(command)
    if batch is None:
        raise HTTPException(409, "Out of stock.")
    return batch


@app.get("/allocations/{order_id}")
async def get_allocations(order_id: str) -> dict[str, str]:
    return await host.bus.invoke(GetAllocations(order_id))


@app.exception_handler(UnknownStockError)
async def not_found(request: Request, error: UnknownStockError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, status_code=404)


@app.exception_handler(DuplicateBatchError)
async def conflict(request: Request, error: DuplicateBatchError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, status_code=409)
