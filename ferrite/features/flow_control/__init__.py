"""Deciding when stored work may run, and where: pauses, capabilities, breakers, limits, batches."""
