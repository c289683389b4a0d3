"""What a call can raise. Each message names the cause."""

from grpc import StatusCode


class Error(Exception):
    """A call that failed."""


class InvalidRequest(Error, ValueError):
    """A text, id or option that can't be used, or a budget that nothing fits."""


class ModelNotFound(Error, LookupError):
    """A model that the server doesn't serve."""


class TooLarge(Error):
    """A request, or the reply that it asks for, passes a limit. Sending it again won't help."""


class Unauthenticated(Error):
    """A missing or wrong bearer token."""


class Unavailable(Error):
    """No server took the call, even after retries."""


class Overloaded(Unavailable):
    """The servers were too busy to take the call, even after retries."""


class DeadlineExceeded(Error, TimeoutError):
    """No answer came in time."""


BY_STATUS: dict[StatusCode, type[Error]] = {
    StatusCode.INVALID_ARGUMENT: InvalidRequest,
    StatusCode.NOT_FOUND: ModelNotFound,
    StatusCode.RESOURCE_EXHAUSTED: TooLarge,
    StatusCode.UNAUTHENTICATED: Unauthenticated,
    StatusCode.UNAVAILABLE: Unavailable,
    StatusCode.CANCELLED: Unavailable,  # what a stopping server does to calls that it hasn't begun
    StatusCode.DEADLINE_EXCEEDED: DeadlineExceeded,
}
