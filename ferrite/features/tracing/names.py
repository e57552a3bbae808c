"""Attribute names. The messaging conventions are not stable yet, so they stand only here."""

SYSTEM = "messaging.system"
OPERATION = "messaging.operation.name"
OPERATION_TYPE = "messaging.operation.type"
DESTINATION = "messaging.destination.name"
HANDLER = "messaging.destination.subscription.name"
MESSAGE_ID = "messaging.message.id"
CORRELATION_ID = "messaging.message.conversation_id"
ROUTING_KEY = "messaging.rabbitmq.destination.routing_key"
BATCH_SIZE = "messaging.batch.message_count"
ERROR_TYPE = "error.type"

QUEUE = "ferrite.queue"
ATTEMPT = "ferrite.attempt"
OUTCOME = "ferrite.outcome"
ORIGIN = "ferrite.origin"
STEP = "ferrite.step"
STORE = "ferrite.store"

SENT = "messaging.client.sent.messages"
CONSUMED = "messaging.client.consumed.messages"
SEND_DURATION = "messaging.client.operation.duration"
PROCESS_DURATION = "messaging.process.duration"
STEP_DURATION = "ferrite.step.duration"
FAILURES = "ferrite.failures"
DEAD_LETTERS = "ferrite.dead_letters"
BACKLOG = "ferrite.backlog"
OLDEST_AGE = "ferrite.backlog.oldest_age"

#: The conventions' bounds for durations, in seconds, with four more for work in memory.
BUCKETS = [0.0001, 0.0005, 0.001, 0.0025]
BUCKETS += [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10]

Attributes = dict[str, str | int]


def operation(name: str, kind: str, destination: str) -> Attributes:
    """The attributes that spans and metrics share. None of them varies by message."""
    return {SYSTEM: "ferrite", OPERATION: name, OPERATION_TYPE: kind, DESTINATION: destination}
