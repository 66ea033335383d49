"""How a command is pointed at a proxy for one run, with no change to its own files."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import PurePath
from urllib.parse import urlsplit

from toolglass_adapters.wire.jsonio import JsonObject, load_object

NO_KEY = "none"
"""For clients that will not start without a key."""
OWN_PROVIDER = "toolglass"
_NOT_JSON = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/', re.S)
_LAST_COMMA = re.compile(r'("(?:[^"\\]|\\.)*")|,(?=\s*[}\]])')


@dataclass(frozen=True, slots=True)
class Launch:
    """A command that is about to start, and the proxy for it."""

    url: str
    """The proxy's, without `/v1`."""
    upstream: str
    model: str | None
    arguments: Sequence[str]
    """Those after the program's name."""
    environment: Mapping[str, str]
    working_folder: PurePath
    scratch_folder: PurePath
    """Where the files of its `Pointing` go."""
    read: Callable[[PurePath], str]
    """A file's text, or "" if there is no such file."""

    @property
    def base_url(self) -> str:
        return f"{self.url}/v1"

    def path(self, variable: str, in_home: str) -> PurePath:
        """The path in a variable, or else the usual one in the home folder."""
        return PurePath(
            self.environment.get(variable) or PurePath(self.environment.get("HOME", "~"), in_home)
        )

    def read_json(self, path: PurePath) -> JsonObject:
        """A settings file, which may have comments and trailing commas."""
        text = _NOT_JSON.sub(lambda found: found[1] or "", self.read(path))
        return load_object(_LAST_COMMA.sub(lambda found: found[1] or "", text)) or {}

    def options(self, *names: str) -> list[str]:
        """The values that the arguments give an option."""
        pairs = [
            *pairwise(self.arguments),
            *(one.partition("=")[::2] for one in self.arguments if "=" in one),
        ]
        return [value for name, value in pairs if name in names]

    def option(self, *names: str) -> str:
        return ["", *self.options(*names)][-1]

    def is_upstream(self, url: object) -> bool:
        def address(text: str) -> str:
            return urlsplit(text).netloc.rpartition("@")[2].replace("localhost", "127.0.0.1")

        return isinstance(url, str) and "[" not in url and address(url) == address(self.upstream)

    def providers_to_point(self, urls: Mapping[str, object], selected: str) -> list[str]:
        """Of a harness's own providers: the selected one first, and any other that is the upstream.

        With a model given, a provider that has no URL of its own is a hosted one, and is left alone.
        """
        found = [name for name, url in urls.items() if self.is_upstream(url)]
        if selected and (urls.get(selected) or not self.model):
            found.insert(0, selected)
        return list(dict.fromkeys(found)) or (list(urls) if len(urls) == 1 else [])


@dataclass(frozen=True, slots=True)
class Pointing:
    """What a command gains, so that its requests go to the proxy."""

    environment: Mapping[str, str] = field(default_factory=dict)
    before: Sequence[str] = ()
    """Arguments that go right after the program's name."""
    after: Sequence[str] = ()
    """Arguments that go last, so that they win."""
    files: Mapping[str, str] = field(default_factory=dict)
    """By name, in the scratch folder."""


def sdk_variables(launch: Launch) -> Pointing:
    """For any other command: what the SDKs of OpenAI, Anthropic and Ollama, and LiteLLM, read."""
    variables = dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), launch.base_url)
    variables |= dict.fromkeys(("ANTHROPIC_BASE_URL", "OLLAMA_HOST", "OLLAMA_API_BASE"), launch.url)
    variables |= {
        name: NO_KEY for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY") if not launch.environment.get(name)
    }
    return Pointing(
        variables | (dict.fromkeys(("OPENAI_MODEL", "ANTHROPIC_MODEL"), launch.model) if launch.model else {})
    )


def litellm_model(model: str) -> str:
    """A model's name as LiteLLM wants it, with a provider in front."""
    has_provider = model.startswith(("openai/", "hosted_vllm/", "ollama/", "ollama_chat/", "anthropic/"))
    return model if has_provider else f"openai/{model}"
