"""The Python client. It needs none of the tracker's libraries."""

from facetrack.client.blocking import Session, connect
from facetrack.client.calls import Dropped, Frame
from facetrack.client.route import ClientError
from facetrack.client.session import IN_FLIGHT, AsyncSession, connect_async
from facetrack.protocol import FrameError, Result

__all__ = [
    "IN_FLIGHT",
    "AsyncSession",
    "ClientError",
    "Dropped",
    "Frame",
    "FrameError",
    "Result",
    "Session",
    "connect",
    "connect_async",
]
