"""Small, complete programs. Run one with `python -m samples.NAME`."""
