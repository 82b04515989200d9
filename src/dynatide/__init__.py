"""Dynatide: a serverless autoscaling controller for DynamoDB."""

# Lazy, because these load boto3 or numpy, which most commands can start without.
lazy from dynatide.buffer.client import BufferedTable, WriteResult
lazy from dynatide.buffer.errors import (
    BufferUnavailableError,
    InvalidWriteError,
    NotDeferredError,
    UnknownOutcomeError,
    WriteError,
)
lazy from dynatide.buffer.hooks import buffer_writes
lazy from dynatide.errors import BoostPendingError, BoostRefusedError
lazy from dynatide.operations.boost.client import boost, cancel_boost
lazy from dynatide.policy.scaler import Scaler

__all__ = [
    "BoostPendingError",
    "BoostRefusedError",
    "BufferUnavailableError",
    "BufferedTable",
    "InvalidWriteError",
    "NotDeferredError",
    "Scaler",
    "UnknownOutcomeError",
    "WriteError",
    "WriteResult",
    "boost",
    "buffer_writes",
    "cancel_boost",
]
