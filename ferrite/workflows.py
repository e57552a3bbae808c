"""Durable workflows: handlers that survive crashes, sleep for days and wait for people."""

from ferrite.contracts.runs import Budget, HistoryEntry, Run, RunStatus
from ferrite.features.workflows.approvals import Approval, Ballot, Decision, Vote
from ferrite.features.workflows.children import After, Outcomes
from ferrite.features.workflows.errors import (
    ChildFailedError,
    InvalidTokenError,
    ReplayError,
    RunCancelledError,
    RunFailedError,
    RunStateError,
    WaitTimeoutError,
)
from ferrite.features.workflows.flow import Flow
from ferrite.features.workflows.steps import idempotency_key
from ferrite.features.workflows.transitions import SoftLimitReached
from ferrite.features.workflows.workflows import RunInfo, Waiting, Workflows

__all__ = [
    "After",
    "Approval",
    "Ballot",
    "Budget",
    "ChildFailedError",
    "Decision",
    "Flow",
    "HistoryEntry",
    "InvalidTokenError",
    "Outcomes",
    "ReplayError",
    "Run",
    "RunCancelledError",
    "RunFailedError",
    "RunInfo",
    "RunStateError",
    "RunStatus",
    "SoftLimitReached",
    "Vote",
    "WaitTimeoutError",
    "Waiting",
    "Workflows",
    "idempotency_key",
]
