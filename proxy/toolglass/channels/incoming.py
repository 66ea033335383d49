"""The harness's request. Its body is parsed only if something needs it, and then once."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

from toolglass_adapters.model.turn import Request
from toolglass_adapters.protocols import Protocol
from toolglass_adapters.wire.codings import MAX_DECODED, UndecodableError, decode_body
from toolglass_adapters.wire.headers import DESCRIBE_BODY, Headers
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_text, dumps, loads


@dataclass
class Incoming:
    """It is without Toolglass's labels."""

    path: str
    protocol: Protocol
    """For a request that is no generation, the one that its client is likely to speak."""
    body: bytes
    headers: Headers
    method: str = "POST"
    query: str = ""
    limit: int = MAX_DECODED

    @classmethod
    def of(cls, protocol: Protocol, parsed: JsonObject, path: str = "") -> "Incoming":
        return cls(path or protocol.path, protocol, b"", []).with_body(parsed)

    @cached_property
    def _parsing(self) -> tuple[JsonObject, str | None]:
        found: object = None
        try:
            found = loads(plain := decode_body(self.body, self.headers, max(self.limit, len(self.body))))
            plain.decode()  # what is not UTF-8 can be read, but not written again as it came
        except UndecodableError as error:
            return {}, str(error)
        except ValueError as error:
            return as_object(found), f"its body is not JSON ({error})"
        return (found, None) if isinstance(found, dict) else ({}, "its body is not a JSON object")

    @property
    def parsed(self) -> JsonObject:
        """It is shared, so nothing may edit it."""
        return self._parsing[0]

    @property
    def problem(self) -> str | None:
        """Why it can only be sent on as it came."""
        return self._parsing[1]

    @property
    def model(self) -> str | None:
        """For routing, which a body that unpacks to more than the limit needs too."""
        whole = replace(self, limit=MAX_DECODED) if self.problem and self.limit < MAX_DECODED else self
        return as_text(whole.parsed.get("model")) or None

    def with_body(self, parsed: JsonObject) -> "Incoming":
        """The same request with another body, and without the headers that described the old one."""
        headers = [(name, value) for name, value in self.headers if name not in DESCRIBE_BODY]
        edited = replace(self, body=dumps(parsed), headers=headers)
        edited._parsing = parsed, None
        return edited

    def with_headers(self, given: Mapping[str, str]) -> "Incoming":
        """The same request, with these headers in the place of any with the same names."""
        kept = [(name, value) for name, value in self.headers if name not in given]
        edited = copy(self)
        edited.headers = [*kept, *given.items()]
        return edited

    @cached_property
    def request(self) -> Request:
        return self.protocol.read_request(self.parsed)
