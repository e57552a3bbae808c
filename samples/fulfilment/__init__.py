"""An order as a durable workflow: charge, pack, approve, ship, and refund on failure."""
