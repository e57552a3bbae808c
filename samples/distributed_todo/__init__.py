"""An API and a worker: two applications with PostgreSQL under them and RabbitMQ between."""
