"""Handlers are registered as instances; by default mediatorx makes one for each message."""

from contextlib import asynccontextmanager
from dataclasses import dataclass

from mediatorx import DictResolver, ICommand, INotification, Mediator, TaskWhenAllPublisher


@dataclass(frozen=True)
class Add(ICommand[int]):
    amount: int


@dataclass(frozen=True)
class Added(INotification):
    amount: int


@asynccontextmanager
async def commands(counter, layers):
    class Handler:
        async def handle(self, command):
            counter.commands += command.amount
            return counter.commands

    resolver = DictResolver().add_instance(Handler, Handler())
    mediator = Mediator(resolver).register(Add, Handler)
    for _ in range(layers):

        class Layer:
            async def handle(self, message, next):
                counter.layers += 1
                return await next()

        resolver.add_instance(Layer, Layer())
        mediator.add_behavior(Layer, constraint=Add)
    yield mediator.send, Add(1)


@asynccontextmanager
async def cascade(counter, concurrent=False):
    class Handler:
        async def handle(self, command):
            counter.commands += command.amount
            await mediator.publish(Added(command.amount))
            return counter.commands

    resolver = DictResolver().add_instance(Handler, Handler())
    mediator = Mediator(resolver, TaskWhenAllPublisher() if concurrent else None)
    mediator.register(Add, Handler)
    for _ in range(3):

        class Subscriber:
            async def handle(self, event):
                counter.events += event.amount

        resolver.add_instance(Subscriber, Subscriber())
        mediator.register_notification(Added, Subscriber)
    yield mediator.send, Add(1), None
