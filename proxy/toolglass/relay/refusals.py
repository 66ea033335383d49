"""The replies that Toolglass writes itself, when it refuses a request or gets no answer to it."""

from toolglass.relay.http.failures import likely_cause

ERROR_HEADER = "x-toolglass-error"
"""Holds the code of an error that is Toolglass's own."""
NO_ANSWER_CODES = _TIMEOUT, _UNREACHABLE = "upstream_timeout", "upstream_unreachable"


class RelayError(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code, self.message = status, code, message


class RefusalError(RelayError):
    """Toolglass will not send this request on."""

    def __init__(self, code: str, message: str, status: int = 400) -> None:
        super().__init__(status, code, message)


def cannot_take(channel: str, why: Exception | str) -> RefusalError:
    return RefusalError("cannot_rewrite", f"channel {channel} cannot take it: {why}")


def no_answer(address: str, error: BaseException) -> RelayError:
    status, code = (504, _TIMEOUT) if isinstance(error, TimeoutError) else (502, _UNREACHABLE)
    return RelayError(status, code, f"Toolglass got no answer from {address}: {likely_cause(error)}")


def too_late(address: str, why: str) -> RelayError:
    return RelayError(504, _TIMEOUT, f"Toolglass got no answer from {address}: {why}")


def broken_reply(address: str, error: BaseException) -> str:
    return f"the reply from {address} broke off: {likely_cause(error)}"


def stuck(address: str, stack_title: str) -> RelayError:
    why = f"{stack_title} stopped answering after its tool-call parser failed. Restart it, and fix the parser"
    return too_late(address, f"{why}: `toolglass report` says how.")
