"""A span for each try at passing a stored message on to a broker or another application."""

from opentelemetry.trace import SpanKind

from ferrite.contracts.store import Claim
from ferrite.contracts.writes import Settlement
from ferrite.dispatch.outcomes import Outcome
from ferrite.durability.jobs import Consumer
from ferrite.durability.parcels import read_meta
from ferrite.features.tracing import names
from ferrite.features.tracing.dispatcher import conclude
from ferrite.features.tracing.telemetry import Telemetry, carried_by


def trace_relay(telemetry: Telemetry, consumer: Consumer) -> None:
    inner, uri = consumer.attempt, consumer.destination

    async def attempt(claim: Claim, completion: Settlement) -> Outcome:
        meta = read_meta(claim.meta)
        details: names.Attributes = {
            names.MESSAGE_ID: claim.message_id,
            names.CORRELATION_ID: meta.get("correlation_id", claim.message_id),
            names.ATTEMPT: claim.attempts,
        }
        # A client's span, since it is the sender's context that travels on with the message.
        parent, attributes = carried_by(meta.get("headers", {})), _attributes(uri, claim.type)
        with telemetry.operation(
            SpanKind.CLIENT, attributes, details, parent, telemetry.sending
        ) as operation:
            outcome = await inner(claim, completion)
            conclude(telemetry, operation, outcome)
        return outcome

    consumer.attempt = attempt


def _attributes(uri: str, wire_name: str) -> names.Attributes:
    if not uri.startswith("amqp://"):
        return names.operation("send", "send", uri)
    kind, _, name = uri.removeprefix("amqp://").partition("/")
    destination, key = (f"{name}:{wire_name}", wire_name) if kind == "exchange" else (name, name)
    rabbitmq: names.Attributes = {names.SYSTEM: "rabbitmq", names.ROUTING_KEY: key}
    return names.operation("send", "send", destination) | rabbitmq
