"""HTTP Archive files, as browsers and debugging proxies save them, turned into capture records."""

import base64
from urllib.parse import urlsplit

from toolglass_adapters.formats.records import RecordError, http_status
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects, as_text, loads

_NO_REPLY = (None, 0, -1, "0", "")


def is_har(record: JsonObject) -> bool:
    return "entries" in as_object(record.get("log"))


def entries(record: JsonObject) -> list[JsonObject]:
    return as_objects(record["log"]["entries"])


def _headers(message: JsonObject) -> list[list[str]]:
    pairs = (
        [as_text(one.get("name")), as_text(one.get("value"))] for one in as_objects(message.get("headers"))
    )
    return [pair for pair in pairs if not pair[0].startswith(":")]  # HTTP/2's pseudo-headers


def _reply_body(content: JsonObject) -> JsonObject:
    """Polly.js saves a binary body as a JSON list of chunks, in base64 or, before version 6, in hex."""
    text, is_base64 = content.get("text"), content.get("encoding") == "base64"
    if not ((is_base64 or content.get("_isBinary")) and as_text(text).startswith("[")):
        return {"response_body": text, "response_body_encoding": content.get("encoding")}
    try:
        body = b"".join(map(base64.b64decode if is_base64 else bytes.fromhex, loads(as_text(text))))
    except (TypeError, ValueError) as error:
        raise RecordError(f"the chunks of its reply cannot be read: {error}") from error
    return {"response_body": base64.b64encode(body).decode(), "response_body_encoding": "base64"}


def as_capture(entry: JsonObject) -> JsonObject:
    request, response = as_object(entry.get("request")), as_object(entry.get("response"))
    sent, content = as_object(request.get("postData")), as_object(response.get("content"))
    try:
        url = urlsplit(as_text(request.get("url")))
    except ValueError as error:
        raise RecordError(f"its URL cannot be read: {error}") from error
    status = None if response.get("status") in _NO_REPLY else http_status(response["status"])
    # Browsers often save no body for a stream, or for a large request. That is no party's doing.
    lacks_reply = bool(status) and not content.get("text") and (status == 200 or bool(content.get("size")))
    return {
        "method": request.get("method"),
        "path": url.path + (f"?{url.query}" if url.query else ""),
        "upstream": url.netloc.rpartition("@")[2],
        "started_at": entry.get("startedDateTime"),
        "duration_ms": entry.get("time"),
        "request_headers": _headers(request),
        "request_raw": sent.get("text"),
        "request_raw_encoding": sent.get("encoding"),
        "status": status,
        "response_headers": _headers(response),
        **_reply_body(content),
        "oversize": lacks_reply or (request.get("method") == "POST" and not sent.get("text")),
        **({} if status else {"ending": "transport_error", "error": "the archive holds no reply to it"}),
    }
