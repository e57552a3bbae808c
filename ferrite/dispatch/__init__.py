"""Running handlers: call chains, attempts, the bus and local queues."""
