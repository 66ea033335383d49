"""Harnesses: how each is recognised and pointed at a proxy, and what its requests are for."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import PurePath

from toolglass_adapters.harnesses.aider import AIDER
from toolglass_adapters.harnesses.base import Harness
from toolglass_adapters.harnesses.claude_code import CLAUDE_CODE
from toolglass_adapters.harnesses.cline import CLINE
from toolglass_adapters.harnesses.codex import CODEX
from toolglass_adapters.harnesses.continue_dev import CONTINUE
from toolglass_adapters.harnesses.mini_swe_agent import MINI_SWE_AGENT
from toolglass_adapters.harnesses.opencode import OPENCODE
from toolglass_adapters.harnesses.openhands import OPENHANDS
from toolglass_adapters.harnesses.pi import PI
from toolglass_adapters.harnesses.qwen_code import QWEN_CODE
from toolglass_adapters.model.turn import Request
from toolglass_adapters.wire.headers import Headers, header

__all__ = ["BY_NAME", "Harness", "launched_by", "recognise", "register", "retry_count", "session_ids"]

BY_NAME: dict[str, Harness] = {}
_SESSION_HEADERS: set[str] = set()
_RETRY_HEADER = "x-stainless-retry-count"  # of OpenAI's and Anthropic's SDKs, under any harness
_LAUNCHERS = ("env", "npx", "bunx", "pnpx", "pnpm", "uv", "uvx", "pipx", "node", "bun")
_FOR_A_LAUNCHER = re.compile(r"-|\w+=|(?:run|tool|exec|dlx|x)$")
_PROMPT_START = 200


@lru_cache(maxsize=256)
def _recognised(user_agent: str, system_prompt: str) -> Harness | None:
    known = BY_NAME.values()
    by_agent = (one for one in known if one.user_agent and re.match(one.user_agent, user_agent))
    by_prompt = (one for one in known if one.system_prompt and re.match(one.system_prompt, system_prompt))
    return next(by_agent, None) or next(by_prompt, None)


def register(harness: Harness) -> None:
    BY_NAME[harness.name] = harness
    _SESSION_HEADERS.update(harness.session_headers)
    _recognised.cache_clear()


for _built_in in (
    OPENCODE,
    CODEX,
    QWEN_CODE,
    PI,
    MINI_SWE_AGENT,
    CLAUDE_CODE,
    AIDER,
    CLINE,
    CONTINUE,
    OPENHANDS,
):
    register(_built_in)


def recognise(headers: Headers, request: Request) -> Harness | None:
    system = request.messages[0].text if request.messages and request.messages[0].role == "system" else ""
    return _recognised((header(headers, "user-agent") or "")[:_PROMPT_START], system[:_PROMPT_START].lstrip())


def launched_by(command: Sequence[str]) -> tuple[Harness | None, int]:
    """The harness that a command starts, perhaps through a launcher such as `npx`, and its name's place."""
    for place, word in enumerate(command):
        name = re.sub(r"(?<=.)(?:@|==).*|\.(?:js|exe)$", "", PurePath(word).name)
        if found := next((one for one in BY_NAME.values() if name in one.commands), None):
            return found, place
        if name not in _LAUNCHERS and not (place and _FOR_A_LAUNCHER.match(word)):
            break
    return None, 0


def session_ids(headers: Headers) -> list[str]:
    """The ids by which a request names its session, in a fixed order."""
    return sorted([value for name, value in headers if name in _SESSION_HEADERS])


def retry_count(headers: Headers) -> int:
    """How often the client says that it has sent this request before."""
    retries = header(headers, _RETRY_HEADER) or ""
    return int(retries) if retries.isdecimal() and len(retries) < 6 else 0
