"""Ferrite's transport for RabbitMQ and other AMQP 0-9-1 brokers."""

from ferrite_amqp.transport import AmqpTransport

__all__ = ["AmqpTransport"]
