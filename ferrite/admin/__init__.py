"""The admin API, which the command and the dashboard are thin layers over.

async with Admin(host).connected() as admin:
    print((await admin.status()).problems)
"""

from ferrite.admin.api import Admin
from ferrite.admin.views import (
    Cause,
    HostInfo,
    Letter,
    Minute,
    Page,
    QueueInfo,
    RunDetail,
    RunSummary,
    SagaInfo,
    ScheduledInfo,
    Status,
    SubscriptionInfo,
)

__all__ = [
    "Admin",
    "Cause",
    "HostInfo",
    "Letter",
    "Minute",
    "Page",
    "QueueInfo",
    "RunDetail",
    "RunSummary",
    "SagaInfo",
    "ScheduledInfo",
    "Status",
    "SubscriptionInfo",
]
