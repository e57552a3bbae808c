# Servers for trying the sample, reachable from this machine only.
services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: todo
      POSTGRES_PASSWORD: todo
    ports: ["127.0.0.1:5432:5432"]
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username todo
      interval: 2s
      retries: 30
  rabbitmq:
    image: rabbitmq:4
    hostname: rabbitmq  # Its data is kept under its name.
    environment:
      RABBITMQ_DEFAULT_USER: todo
      RABBITMQ_DEFAULT_PASS: todo
    ports: ["127.0.0.1:5672:5672"]
    healthcheck:
      test: bash -c "</dev/tcp/127.0.0.1/5672"
      interval: 2s
      retries: 30
