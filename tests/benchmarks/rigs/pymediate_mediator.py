from contextlib import asynccontextmanager
from dataclasses import dataclass

from pymediate import (
    Mediator,
    Notification,
    NotificationHandler,
    PipelineBehavior,
    Request,
    RequestHandler,
    Services,
)


@dataclass(frozen=True)
class Add(Request[int]):
    amount: int


@dataclass(frozen=True)
class Added(Notification):
    amount: int


@asynccontextmanager
async def commands(counter, layers):
    class Handler(RequestHandler[Add]):
        async def __call__(self, request: Add) -> int:
            counter.commands += request.amount
            return counter.commands

    behaviors = []
    for _ in range(layers):

        class Layer(PipelineBehavior[Request]):
            async def __call__(self, request, next):
                counter.layers += 1
                return await next()

        behaviors.append(Layer)
    services = Services(Handler(), *(behavior() for behavior in behaviors))
    yield Mediator(services, behaviors=behaviors).send, Add(1)


@asynccontextmanager
async def cascade(counter):
    class Handler(RequestHandler[Add]):
        async def __call__(self, request: Add) -> int:
            counter.commands += request.amount
            await mediator.publish(Added(request.amount))
            return counter.commands

    subscribers = []
    for _ in range(3):

        class Subscriber(NotificationHandler[Added]):
            async def __call__(self, notification: Added) -> None:
                counter.events += notification.amount

        subscribers.append(Subscriber())
    mediator = Mediator(Services(Handler(), *subscribers))
    yield mediator.send, Add(1), None
