"""Where the servers are. The defaults match compose.yaml."""

import os

DATABASE_URL = os.environ.get("DATABASE_URL", "postgresql://todo:todo@localhost/todo")
BROKER_URL = os.environ.get("BROKER_URL", "amqp://todo:todo@localhost/")
