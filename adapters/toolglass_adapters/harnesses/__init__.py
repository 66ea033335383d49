"""Harnesses: how each names its sessions and its retries, and words a tool's errors."""

from toolglass_adapters.harnesses.base import Harness
from toolglass_adapters.harnesses.claude_code import CLAUDE_CODE
from toolglass_adapters.harnesses.cline import CLINE
from toolglass_adapters.harnesses.codex import CODEX
from toolglass_adapters.harnesses.mini_swe_agent import MINI_SWE_AGENT
from toolglass_adapters.harnesses.opencode import OPENCODE
from toolglass_adapters.harnesses.openhands import OPENHANDS
from toolglass_adapters.harnesses.pi import PI
from toolglass_adapters.harnesses.qwen_code import QWEN_CODE
from toolglass_adapters.wire.headers import Headers, header

__all__ = ["HARNESSES", "Harness", "retry_count", "session_ids"]

HARNESSES = (CODEX, CLAUDE_CODE, OPENCODE, OPENHANDS, PI, QWEN_CODE, MINI_SWE_AGENT, CLINE)
_SESSION_HEADERS = frozenset(name for harness in HARNESSES for name in harness.session_headers)
_RETRY_HEADER = "x-stainless-retry-count"  # of OpenAI's and Anthropic's SDKs, under any harness


def session_ids(headers: Headers) -> list[str]:
    """The ids by which a request names its session, in a fixed order."""
    return sorted([value for name, value in headers if name in _SESSION_HEADERS])


def retry_count(headers: Headers) -> int:
    """How often the client says that it has sent this request before."""
    retries = header(headers, _RETRY_HEADER) or ""
    return int(retries) if retries.isdecimal() and len(retries) < 6 else 0
