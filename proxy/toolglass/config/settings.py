"""Settings: from flags, then `TOOLGLASS_*` variables, then `toolglass.toml`."""

import io
import os
import re
import ssl
import tomllib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict, SettingsError

from toolglass.channels import BUILT_IN, Channel
from toolglass.channels.definition import CallFormat, Constraint
from toolglass.config.precedence import beneath, only_privacy
from toolglass.config.sections import Guard, Privacy, RecordPolicy, Retention, Scorecard, Wrapped, problem_of
from toolglass.errors import Option, ToolglassError
from toolglass_adapters.formats.records import encoding_of
from toolglass_adapters.wire.jsonio import load_object, merged

DEFAULT_FILE = Path("toolglass.toml")
NAMED_VALUE = re.compile(r"([\w.\-]+)=(.*)")
"""An upstream with its name, as in `gpu=http://10.0.0.5:8000`."""
_PREFIX = "TOOLGLASS_"


def _upstream_url(url: str) -> str:
    """An upstream's URL in its usual form.

    Both forms that people paste work: with and without the trailing /v1.
    """
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("an upstream is an http:// or https:// URL, such as http://127.0.0.1:11434")
    if parts.port == 0 or parts.query or parts.fragment:
        raise ValueError("an upstream URL needs a real port, and takes no query or fragment")
    return parts._replace(path=parts.path.rstrip("/").removesuffix("/v1")).geturl()


def _key(text: str) -> str:
    if not re.fullmatch(r"[!-~]+", text.strip()):
        raise ValueError("a key must be printable ASCII with no spaces")
    return text.strip()


Key = Annotated[str, AfterValidator(_key)]


class Upstream(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    url: Annotated[str, AfterValidator(_upstream_url)]
    models: list[str] = []
    """Shell-style patterns of the model names that go here."""
    ca_file: Path | None = None
    verify_tls: bool = True
    key_env: str | None = None
    """The environment variable that holds the key to send it."""
    given_key: str | None = Field(default=None, repr=False, exclude=True)

    @property
    def address(self) -> str:
        """The URL without its credentials: the only form that is shown or stored."""
        parts = urlsplit(self.url)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()

    @property
    def key(self) -> str | None:
        try:
            return _key(os.environ.get(self.key_env, "")) if self.key_env else self.given_key
        except ValueError as error:
            raise ToolglassError(
                f"key_env: the variable {self.key_env} is not set to a key: {error}"
            ) from None

    def tls(self) -> ssl.SSLContext | bool:
        if not self.url.startswith("https") or not self.verify_tls:
            return False
        try:
            return ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            raise ToolglassError(f"ca_file {self.ca_file} cannot be used: {error}") from error


def _with_tools(template: str) -> str:
    if "{tools}" not in template:
        raise ValueError("the template must contain {tools}")
    return template


class CustomChannel(BaseModel):
    """A built-in channel with changes. What is None stays as the base has it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    base: Literal["native", "rescue", "hint", "text", "constrained"]
    hint_template: Annotated[str, AfterValidator(_with_tools)] | None = None
    hint_place: Literal["system", "user"] | None = None
    call_format: CallFormat | None = None
    constraint: Constraint | None = None
    restore: bool | None = None
    set: dict[str, JsonValue] = {}
    remove: tuple[str, ...] = ()

    def _misfit(self) -> tuple[str, str] | None:
        base = BUILT_IN[self.base]
        for key in ("hint_template", "hint_place", "call_format"):
            if getattr(self, key) and not base.lists_tools:
                return key, f"{self.base} has no hint; start from hint, text or constrained"
        if self.constraint and not base.constraint:
            return "constraint", "only a channel that starts from constrained has one"
        if self.call_format == "hermes" and base.constraint:
            return "call_format", "a constrained reply is always json"
        for key in ("set", "remove"):
            if fixed := {"model", "messages", "input", "stream"}.intersection(getattr(self, key)):
                return key, f"{min(fixed)} must stay as the harness sent it"
        return None

    def built(self, name: str) -> Channel:
        if name in BUILT_IN or not re.fullmatch(r"[\w.\-]{1,60}", name, re.ASCII):
            raise ToolglassError(f"channels.{name}: give it a name of its own, of letters, digits, . _ and -")
        if misfit := self._misfit():
            raise ToolglassError(f"channels.{name}.{misfit[0]}: {misfit[1]}")
        return replace(BUILT_IN[self.base], name=name, **self.model_dump(exclude={"base"}, exclude_none=True))


def _split(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _keys(value: Any) -> Any:
    return (load_object(value) if isinstance(value, str) else None) or _split(value)


KeyName = Annotated[str, Field(pattern=r"^[\w.@ -]{1,60}$")]
Listed = Annotated[list[str], NoDecode, BeforeValidator(_split)]
Port = Annotated[int, Field(ge=0, le=65535)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=_PREFIX, env_nested_delimiter="__", env_ignore_empty=True, extra="forbid"
    )

    db: str = "toolglass.db"
    spool_dir: Path | None = None
    host: str = "127.0.0.1"
    port: Port = 8400
    admin_port: Port = 8401
    upstream: str | None = None
    """A URL, or the name of one of `upstreams`. It takes the requests that nothing else claims."""
    upstreams: dict[str, Upstream] = {}
    channel: str = "native"
    channels: dict[str, CustomChannel] = {}
    model_channels: dict[str, str] = {}
    """The channel for the models that match each shell-style pattern."""
    connect_timeout: Seconds = 10
    read_timeout: Seconds | None = None
    max_body_mb: Annotated[float, Field(gt=0, le=1024)] = 128
    max_spool_mb: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 4096
    version_lookup: bool = True
    witness: bool = False
    max_replays: Annotated[int, Field(ge=0, le=100_000)] = 100
    replay_timeout: Seconds = 30
    max_context: Annotated[int, Field(ge=0, le=2**24)] = 32768
    workers: Annotated[int, Field(ge=1, le=256)] = 1
    allowed_hosts: Listed = []
    admin_token: Key | None = Field(None, repr=False)
    client_keys: Annotated[list[Key] | dict[KeyName, Key], NoDecode, BeforeValidator(_keys)] = Field(
        [], repr=False
    )
    """A list, or a table that gives each a name."""
    upstream_key: Key | None = Field(None, repr=False)
    """For the upstream that is given as a bare URL."""
    otlp_endpoint: Annotated[str, Field(pattern="^https?://")] | None = None
    replica_header: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$"), AfterValidator(str.lower)] | None = (
        None
    )
    webhook_url: Annotated[str, Field(pattern=r"^https?://[^\s/@]+(/[!-~]*)?$")] | None = Field(
        None, repr=False
    )
    guard: Guard = Guard()
    privacy: Privacy = Privacy()
    retention: Retention = Retention()
    scorecard: Scorecard = Scorecard()
    wrapped: Wrapped | None = None

    @property
    def key_names(self) -> dict[str, str | None]:
        """By each client key."""
        keys = self.client_keys
        return {key: name for name, key in keys.items()} if isinstance(keys, dict) else dict.fromkeys(keys)

    @property
    def policy(self) -> RecordPolicy:
        return RecordPolicy(guard=self.guard, privacy=self.privacy, replica_header=self.replica_header)

    def check_for_relaying(self) -> None:
        """Raise now what would otherwise fail after start-up has begun."""
        for upstream in self.named_upstreams().values():
            _ = upstream.tls(), upstream.key
        known = self.all_channels()
        named = {"channel": self.channel} | {
            f"model_channels.{key}": v for key, v in self.model_channels.items()
        }
        named |= {f"guard.enforce.{index}": name for index, name in enumerate(self.guard.enforce)}
        for key, name in named.items():
            if name not in known:
                raise ToolglassError(f"{key}: there is no channel {name!r}; choose from {', '.join(known)}")

    def all_channels(self) -> dict[str, Channel]:
        return BUILT_IN | {name: custom.built(name) for name, custom in self.channels.items()}

    def named_upstreams(self) -> dict[str, Upstream]:
        """All upstreams by name, the default one first. One given as a bare URL is named by its address."""
        if self.upstream is None:
            if not self.upstreams:
                raise ToolglassError(
                    "no upstream is set: give ",
                    Option("upstream", "URL"),
                    ", such as http://127.0.0.1:11434 for Ollama",
                )
            return self.upstreams
        if self.upstream in self.upstreams:
            return {self.upstream: self.upstreams[self.upstream], **self.upstreams}
        try:
            default = Upstream(url=self.upstream, given_key=self.upstream_key)
        except ValidationError as error:
            raise ToolglassError(f"upstream: {problem_of(error)[1]}") from error
        return {urlsplit(default.address).netloc: default, **self.upstreams}


def read_toml(path: Path, what: str = "config file") -> dict[str, Any]:
    try:
        data = path.read_bytes()
        return tomllib.loads(io.TextIOWrapper(io.BytesIO(data), encoding_of(data)).read())
    except OSError as error:
        raise ToolglassError(f"cannot read the {what} {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise ToolglassError(f"{path} is not UTF-8; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise ToolglassError(f"{path} is not valid TOML: {error}") from error


def _holds(source: dict[str, Any], location: list[str]) -> bool:
    section = source.get(location[0])
    return location[0] in source and (not isinstance(section, dict) or set(location[1:2]) <= section.keys())


def misspelled_variables() -> dict[str, str]:
    """Each with the one that it resembles. Others may be meant for something else, and are left alone."""
    from difflib import get_close_matches

    known = ["CONFIG", "SKIP_PLUGINS"]
    for name, field in Settings.model_fields.items():
        keys = type(field.default).model_fields if isinstance(field.default, BaseModel) else ()
        known += [name.upper(), *(f"{name}__{key}".upper() for key in keys)]
    given = {
        name: name.upper().removeprefix(_PREFIX) for name in os.environ if name.upper().startswith(_PREFIX)
    }
    return {
        name: _PREFIX + close[0]
        for name, rest in given.items()
        if rest.partition("__")[0] not in known and (close := get_close_matches(rest, known, 1, 0.85))
    }


def _named_file(config: Path | None) -> Path | None:
    return config or (Path(named) if (named := os.environ.get("TOOLGLASS_CONFIG")) else None)


def distrusted_settings(config: Path | None) -> list[str]:
    """The names in the folder's own file that are left out when it is not trusted."""
    return (
        only_privacy(read_toml(DEFAULT_FILE))[1] if not _named_file(config) and DEFAULT_FILE.exists() else []
    )


def load_settings(config: Path | None = None, trusts_the_folder: bool = True, /, **flags: Any) -> Settings:
    """The settings, with `flags` over the environment and the file. Flags that are None were not given.

    A file that nobody named may have come with a cloned repository.
    """
    config = _named_file(config)
    in_file = read_toml(config or DEFAULT_FILE) if config or DEFAULT_FILE.exists() else {}
    if not (config or trusts_the_folder):
        in_file = only_privacy(in_file)[0]
    given = {key: value for key, value in flags.items() if value is not None}
    try:
        in_env = EnvSettingsSource(Settings)()
        return Settings.model_validate(merged(beneath(given, merged(in_file, in_env)), given))
    except SettingsError as error:
        raise ToolglassError(f"a TOOLGLASS_ variable is not valid JSON: {error}") from error
    except ValidationError as error:
        location, message = problem_of(error)
        key = location[0]
        if key in given and not isinstance(given[key], dict):
            raise ToolglassError(Option(key), f": {message}") from error
        if _holds(given, location):
            where = ".".join(location)
        elif _holds(in_env, location):
            where = f"TOOLGLASS_{key.upper()}" + (f": {'.'.join(location)}" if len(location) > 1 else "")
        else:
            where = f"{config or DEFAULT_FILE}: {'.'.join(location)}"
        raise ToolglassError(f"{where}: {message}") from error


def upstream_settings(given: Sequence[str]) -> dict[str, Any]:
    """The settings for upstreams that are each given as `URL` or as `NAME=URL`."""
    named = {found[1]: {"url": found[2]} for value in given if (found := NAMED_VALUE.fullmatch(value))}
    bare = [value for value in given if not NAMED_VALUE.fullmatch(value)]
    if len(bare) > 1:
        raise ToolglassError(Option("upstream"), ": give several upstreams their names, as in NAME=URL")
    return {"upstream": bare[0] if bare else None, "upstreams": named or None}
