"""Codex CLI."""

import tomllib

from toolglass_adapters.harnesses.base import Harness, SideRequest
from toolglass_adapters.harnesses.pointing import OWN_PROVIDER, Launch, Pointing
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_text, dumps, merged


def _toml(text: str) -> JsonObject:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return {}  # Codex says what is wrong with it


def _config(launch: Launch) -> JsonObject:
    home = launch.path("CODEX_HOME", ".codex")
    config = _toml(launch.read(home / "config.toml"))
    if profile := launch.option("-p", "--profile") or as_text(config.get("profile")):
        config = merged(config, as_object(as_object(config.get("profiles")).get(profile)))
        config = merged(config, _toml(launch.read(home / f"{profile}.config.toml")))
    for key, _, value in (one.partition("=") for one in launch.options("-c", "--config")):
        config = merged(config, _toml(f"{key} = {value}") or _toml(f"{key} = {dumps(value).decode()}"))
    return config


def _point(launch: Launch) -> Pointing:
    """Its built-in providers cannot be changed, so one of those gives way to a new one.

    `--oss` chooses one of them all the same, whose address is in a variable.
    """
    config = _config(launch)
    name = as_text(config.get("model_provider"))
    provider = as_object(config.get("model_providers")).get(name)
    is_foreign = not launch.is_upstream(as_object(provider).get("base_url"))
    values = {f"model_providers.{name}.base_url": launch.base_url}
    if provider is None or (launch.model and is_foreign):
        own = {"name": "Toolglass", "base_url": launch.base_url, "wire_api": "responses"}
        values = {f"model_providers.{OWN_PROVIDER}.{key}": value for key, value in own.items()}
        values["model_provider"] = OWN_PROVIDER
    values |= {"model": launch.model} if launch.model else {}
    after = [word for key, value in values.items() for word in ("-c", f"{key}={dumps(value).decode()}")]
    if launch.model and "--oss" in launch.arguments and not launch.option("-m", "--model"):
        after += ["--model", launch.model]  # or it would download a model of its own choice
    return Pointing({"CODEX_OSS_BASE_URL": launch.base_url}, after=after, has_foreign_keys=is_foreign)


CODEX = Harness(
    name="codex",
    title="Codex CLI",
    user_agent=r"(?i)codex[\w -]*/",
    session_headers=("session-id", "thread-id", "session_id", "thread_id"),
    side_requests=(
        SideRequest("compaction", "headers", r'"request_kind":"compaction"|^x-openai-subagent: compact'),
        SideRequest("compaction", "last_message", r"^You are performing a CONTEXT CHECKPOINT COMPACTION"),
        SideRequest("subagent", "headers", r"^(?:x-openai-subagent|x-codex-parent-thread-id):"),
    ),
    summary=r"Another language model started to solve this problem",
    error_forms=(
        r"(?:Chunk ID: \w+\n)?Wall time: [^\n]{1,40}\nProcess exited with code -?[1-9]",
        r"Exit code: -?[1-9]",
        r"unsupported (?:custom tool )?call:",
        r"(?:apply_patch verification|exec_command|write_stdin) failed",
        r"execution error:",
    ),
    settings={
        "base_url": "the provider's `base_url` in `~/.codex/config.toml`",
        "context": "`model_context_window` in `~/.codex/config.toml`",
        "namespaces": "`features.multi_agent`, `features.goals` and "
        "`tools.experimental_request_user_input.enabled` to `false` in `~/.codex/config.toml`, and turn off "
        "its MCP servers",
        "web_search": '`web_search = "disabled"` at the top of `~/.codex/config.toml`',
        "timeout": "the provider's `stream_idle_timeout_ms` in `~/.codex/config.toml`",
    },
    commands=("codex",),
    point=_point,
    was_run=True,
)
