"""Stored deliveries: the codec, the outbox, the worker and what keeps them tidy."""
