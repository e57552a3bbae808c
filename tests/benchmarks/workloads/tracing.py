"""What `.opentelemetry()` costs. Spans are dropped at their end, so exporting is not counted."""

from dataclasses import dataclass

from ..measuring import Counter, check, seconds_each
from ..workload import Workload


def traced(builder, sampled):
    """Turns tracing on, and gives a list that holds the count of recorded spans."""
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import InMemoryMetricReader
    from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
    from opentelemetry.sdk.trace.sampling import DEFAULT_OFF, DEFAULT_ON

    ended = [0]

    class Counting(SpanProcessor):
        def on_end(self, span):
            ended[0] += 1

    tracers = TracerProvider(DEFAULT_ON if sampled else DEFAULT_OFF)
    tracers.add_span_processor(Counting())
    meters = MeterProvider([InMemoryMetricReader()])
    builder.opentelemetry(tracer_provider=tracers, meter_provider=meters)
    return ended


async def microseconds(trial, mode, stored):
    from ferrite import Command, Ferrite

    @dataclass(frozen=True)
    class Add(Command, name="add.v1"):
        amount: int

    async def add(command: Add, counter: Counter) -> None:
        counter.commands += command.amount

    counter, ended = Counter(), [0]
    builder = Ferrite.builder().service(counter).handler(add)
    if stored:
        from ferrite_postgres import PostgresMessageStore

        builder.message_store(PostgresMessageStore(trial.database_url))
    if mode == "no SDK":
        builder.opentelemetry()
    elif mode != "off":
        ended = traced(builder, mode == "sampled")
    async with builder.build() as host:
        call = host.bus.send if stored else host.bus.invoke

        async def repeat(times):
            for _ in range(times):
                await call(Add(1))
            await host.bus.wait_until_settled()

        seconds = await seconds_each(repeat, trial.size)
    check("commands handled", counter.commands, trial.size)
    check("spans recorded", ended[0], trial.size * (1 + stored) * (mode == "sampled"))
    return seconds * 1e6


invoke = Workload("tracing-invoke", "one command, with OpenTelemetry", "µs", 30_000, 1_000)
send = Workload(
    "tracing-send",
    "one sender's stored command, with OpenTelemetry",
    "µs",
    3_000,
    200,
    postgres=True,
)
for workload in invoke, send:
    for mode in "off", "no SDK", "not sampled", "sampled":
        workload.row(f"ferrite, {mode}", microseconds, mode=mode, stored=workload is send)
del workload
