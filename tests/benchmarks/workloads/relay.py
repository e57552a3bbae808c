from ..workload import RATE, Workload
from .orders import add_ferrite, per_second

relay = Workload(
    "relay",
    "orders, with RabbitMQ in between",
    RATE,
    size=4_000,
    quick_size=300,
    postgres=True,
    rabbitmq=True,
)
add_ferrite(relay, exactly_once_target=1.5, relay=True)
relay.peer("faststream-outbox with FastStream", per_second, library="faststream", relay=True)
