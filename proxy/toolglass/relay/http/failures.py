"""Why an upstream gave no reply, or broke one off, in words."""

import errno
import ssl

import aiohttp

from toolglass.util.text import one_line


class NotHttpError(aiohttp.ClientError):
    """The upstream's answer does not start as HTTP does."""


class BadHeadError(aiohttp.ClientError):
    """It starts as HTTP does, and then breaks its rules."""


DROPPED = (aiohttp.ServerDisconnectedError, aiohttp.SocketTimeoutError, NotHttpError)
"""The upstream took a request, and gave no reply to it."""


def likely_cause(error: BaseException) -> str:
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
