"""The replies that Toolglass writes itself, when it refuses a request or gets no answer to it."""

import errno
import ssl

import aiohttp

from toolglass.util.text import one_line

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


def cannot_take(channel: str, why: Exception) -> RefusalError:
    return RefusalError("cannot_rewrite", f"channel {channel} cannot take it: {why}")


class NotHttpError(aiohttp.ClientError):
    """The upstream's answer does not start as HTTP does."""


class BadHeadError(aiohttp.ClientError):
    """It starts as HTTP does, and then breaks its rules."""


def _likely_cause(error: BaseException) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        why = getattr(error.certificate_error, "verify_message", "it failed verification")
        return f"its TLS certificate is not trusted ({why}); set `ca_file` for this upstream"
    if isinstance(error, aiohttp.ClientSSLError | ssl.SSLError):
        return "the TLS handshake failed; if the server speaks plain HTTP, use http://"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its host name does not resolve; check the spelling"
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return "connecting timed out; the host may be down or behind a firewall"
    if isinstance(error, TimeoutError):
        return "it sent nothing for longer than `read_timeout`"
    if isinstance(error, aiohttp.ClientConnectorError):
        if error.errno == errno.ECONNREFUSED:
            return "the connection was refused; is the server running, and on that port?"
        return f"connecting failed ({one_line(error.strerror or str(error.os_error), 100)})"
    if isinstance(error, BadHeadError):
        return "the headers of its answer are not valid HTTP"
    if isinstance(error, NotHttpError):
        return "its answer is not HTTP; if the server speaks TLS, use https://"
    if isinstance(error, aiohttp.http.HttpProcessingError):
        return "its chunked encoding is invalid"
    if isinstance(error, aiohttp.ClientError | ConnectionError):
        return "it closed the connection; the server may have crashed or restarted"
    return f"relaying raised {type(error).__name__}"


def no_answer(address: str, error: BaseException) -> RelayError:
    status, code = (504, _TIMEOUT) if isinstance(error, TimeoutError) else (502, _UNREACHABLE)
    return RelayError(status, code, f"Toolglass got no answer from {address}: {_likely_cause(error)}")


def too_late(address: str, why: str) -> RelayError:
    return RelayError(504, _TIMEOUT, f"Toolglass got no answer from {address}: {why}")


def broken_reply(address: str, error: BaseException) -> str:
    return f"the reply from {address} broke off: {_likely_cause(error)}"
