"""Helpers for testing an application."""

from ferrite.testing.clock import ManualClock
from ferrite.testing.tracking import Seen, track

__all__ = ["ManualClock", "Seen", "track"]
