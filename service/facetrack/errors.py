"""Why a request or a frame is refused."""

from facetrack.protocol import CloseCode, ErrorCode


class BadFrame(Exception):
    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(message)
        self.code = code


class Undelivered(Exception):
    """A receiver did not take an event. The message holds no part of its address."""


class Refusal(Exception):
    """Becomes `status` over HTTP, and `close_code` on a stream."""

    status = 422
    close_code = CloseCode.OVERLOADED


class NotAuthorised(Refusal):
    status, close_code = 401, CloseCode.NOT_AUTHORISED


class Foreign(Refusal):
    status, close_code = 403, CloseCode.NOT_AUTHORISED


class NotFound(Refusal):
    status, close_code = 404, CloseCode.NO_SUCH_SESSION

    def __init__(self, message: str = "no such session: it expired or was deleted") -> None:
        super().__init__(message)


class TakenOver(Refusal):
    status, close_code = 409, CloseCode.TAKEN_OVER

    def __init__(self, message: str = "a newer connection took the session over") -> None:
        super().__init__(message)


class TooLarge(Refusal):
    status = 413


class Idle(Refusal):
    close_code = CloseCode.IDLE


class TooSlow(Refusal):
    status = 408


class Restarting(Refusal):
    status, close_code = 503, CloseCode.RESTARTING


class Trimmed(Refusal):
    status = 410

    def __init__(self, position: int) -> None:
        super().__init__(
            "events after this cursor are no longer kept; leave it out to read from the oldest"
        )
        self.position = position  # all later events are kept


class TooMany(Refusal):
    status = 429


class Unavailable(Refusal):
    status = 503
