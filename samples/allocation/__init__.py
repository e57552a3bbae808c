"""Allocates order lines to batches of stock."""
