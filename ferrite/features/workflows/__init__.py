"""Durable workflows. Applications import them from `ferrite.workflows`."""
