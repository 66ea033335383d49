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
_ANTHROPIC = ("https://api.anthropic.com", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE")
_KEYS = {
    "OPENAI_API_KEY": ("https://api.openai.com", "OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "ANTHROPIC_API_KEY": _ANTHROPIC,
    "ANTHROPIC_AUTH_TOKEN": _ANTHROPIC,
    "OLLAMA_API_KEY": ("https://ollama.com", "OLLAMA_HOST", "OLLAMA_API_BASE"),
}
"""By each key's variable: where it goes by default, and the variables that name another address for it."""
_SAVED_VARIABLE = re.compile(r"""(?m)^[ \t]*(?:export )?(\w+) *= *["']?([^\s"']+)""")
_URL = re.compile(r"https?://[^\s\"']+")
_LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")


def _address(url: str) -> tuple[str, int] | None:
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        host, port = parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        return None
    return ("localhost" if host in _LOOPBACK else host, port) if host else None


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
    files_in: Callable[[PurePath], Sequence[PurePath]] = lambda _folder: ()
    """The files in a folder, at any depth."""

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
        return isinstance(url, str) and _address(url) is not None and _address(url) == _address(self.upstream)

    def providers_to_point(self, urls: Mapping[str, object], selected: str) -> list[str]:
        """Of a harness's own providers: the selected one first, and any other that is the upstream.

        With a model given, only those that are the upstream, since another has another's key and models.
        """
        found = [name for name, url in urls.items() if self.is_upstream(url)]
        if selected and (selected in found or not self.model):
            found.insert(0, selected)
        return list(dict.fromkeys(found)) or (list(urls) if len(urls) == 1 and not self.model else [])

    def saved_variables(self, path: PurePath) -> dict[str, str]:
        """Those of a `.env` file."""
        return dict(_SAVED_VARIABLE.findall(self.read(path)))

    def mentions_upstream(self, *texts: str) -> bool:
        """Whether the upstream's URL stands in the command's arguments, or in one of these texts."""
        return any(map(self.is_upstream, _URL.findall("\n".join([*self.arguments, *texts]))))

    def foreign_keys(self) -> set[str]:
        """The keys in the SDKs' variables that were set up only for other addresses than the upstream."""
        saved, foreign, own = self.saved_variables(self.working_folder / ".env"), set[str](), {NO_KEY}
        for given, other in ((self.environment, saved), (saved, self.environment)):
            for key, (host, *variables) in _KEYS.items():
                urls = [*filter(None, map(given.get, variables))] or [
                    *filter(None, map(other.get, variables))
                ]
                is_named = key == "OPENAI_API_KEY" and self.mentions_upstream()
                if value := given.get(key):
                    (own if is_named or any(map(self.is_upstream, urls or [host])) else foreign).add(value)
        return foreign - own

    def has_no_local_set_up(self, *texts: str) -> bool:
        """For a harness on LiteLLM: whether nothing names the upstream, not even these files' texts."""
        names = {name for _, *variables in _KEYS.values() for name in variables}
        urls = (
            value for name, value in self.environment.items() if name in names or name.endswith("_API_BASE")
        )
        return not (any(map(self.is_upstream, urls)) or self.mentions_upstream(*texts))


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
    has_foreign_keys: bool | None = None
    """Whether what is pointed was set up for another address, so that none of its keys may go upstream.

    None if that is not known. Only the `foreign_keys` of the `Launch` are then kept back.
    """
    refusal: str | None = None
    """Why the command cannot be kept from going round the proxy. It is then not started."""


def sdk_variables(launch: Launch) -> Pointing:
    """For any other command: what the SDKs of OpenAI, Anthropic and Ollama, and LiteLLM, read."""
    variables = dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), launch.base_url)
    variables |= dict.fromkeys(("ANTHROPIC_BASE_URL", "OLLAMA_HOST", "OLLAMA_API_BASE"), launch.url)
    keys = launch.saved_variables(launch.working_folder / ".env") | dict(launch.environment)
    variables |= {name: NO_KEY for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY") if not keys.get(name)}
    return Pointing(
        variables | (dict.fromkeys(("OPENAI_MODEL", "ANTHROPIC_MODEL"), launch.model) if launch.model else {})
    )


def litellm_model(model: str) -> str:
    """A model's name as LiteLLM wants it, with a provider in front."""
    has_provider = model.startswith(("openai/", "hosted_vllm/", "ollama/", "ollama_chat/", "anthropic/"))
    return model if has_provider else f"openai/{model}"
