"""Helpers for testing an application."""

from ferrite.contracts.transport import Packet
from ferrite.testing.broker import InMemoryBroker
from ferrite.testing.clock import ManualClock
from ferrite.testing.tracking import Seen, track

__all__ = ["InMemoryBroker", "ManualClock", "Packet", "Seen", "track"]
