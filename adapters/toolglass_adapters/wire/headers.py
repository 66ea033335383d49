"""HTTP headers as they are recorded: pairs, with names in lower case."""

from typing import TypeAlias

Headers: TypeAlias = list[tuple[str, str]]

DESCRIBE_BODY = ("content-length", "content-encoding", "content-md5", "content-digest", "digest", "etag")


def header(headers: Headers, name: str) -> str | None:
    """The first value of a header."""
    for key, value in headers:
        if key == name:
            return value
    return None
