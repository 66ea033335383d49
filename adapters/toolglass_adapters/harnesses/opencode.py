"""opencode."""

from functools import reduce
from pathlib import PurePath

from toolglass_adapters.harnesses.base import Harness, SideRequest
from toolglass_adapters.harnesses.pointing import OWN_PROVIDER, Launch, Pointing
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_text, dumps, load_object, merged

_FILES = ("opencode.json", "opencode.jsonc")
_INLINE = "OPENCODE_CONFIG_CONTENT"


def _configs(launch: Launch) -> list[JsonObject]:
    """Later ones win."""
    own = launch.path("XDG_CONFIG_HOME", ".config") / "opencode"
    paths = [own / name for name in ("config.json", *_FILES)]
    paths += [PurePath(given)] if (given := launch.environment.get("OPENCODE_CONFIG")) else []
    folders = [*reversed(launch.working_folder.parents), launch.working_folder]
    paths += [folder / inner / name for inner in ("", ".opencode") for folder in folders for name in _FILES]
    return [*map(launch.read_json, paths), load_object(launch.environment.get(_INLINE, "")) or {}]


def _point(launch: Launch) -> Pointing:
    """It merges the config in this variable over all others."""
    configs = _configs(launch)
    config, providers = reduce(merged, configs), dict[str, object]()
    listed = as_object(config.get("provider"))
    urls = {name: as_object(as_object(one).get("options")).get("baseURL") for name, one in listed.items()}
    selected = (launch.option("-m", "--model") or as_text(config.get("model"))).partition("/")[0]
    names = launch.providers_to_point(urls, selected)
    own: JsonObject = {"provider": providers}
    providers |= {name: {"options": {"baseURL": launch.base_url}} for name in names}
    if model := launch.model:
        name = names[0] if names else OWN_PROVIDER
        new = {} if names else {"npm": "@ai-sdk/openai-compatible"}
        providers[name] = {"options": {"baseURL": launch.base_url}, "models": {model: {}}, **new}
        own["model"] = f"{name}/{model}"
        if isinstance(enabled := config.get("enabled_providers"), list):
            own["enabled_providers"] = [*enabled, name]
    return Pointing({_INLINE: dumps(merged(configs[-1], own)).decode()})


OPENCODE = Harness(
    name="opencode",
    title="opencode",
    user_agent=r"opencode/",
    session_headers=("x-parent-session-id", "x-session-id", "x-session-affinity"),
    side_requests=(
        SideRequest("title", "system", r"^You are a title generator"),
        SideRequest(
            "compaction", "system", r"^You are .{0,60}(?:context summariz|summarizing conversations)"
        ),
        SideRequest(
            "compaction", "last_message", r"^Provide a detailed prompt for continuing our conversation"
        ),
        SideRequest("subagent", "headers", r"^x-parent-session-id:"),
    ),
    summary=r"What did we do so far\?",
    error_forms=(
        r"The \S{1,80} tool was called with invalid arguments",
        r"The arguments provided to the tool are invalid",
        r"Found multiple matches for oldString",
        r"You must read (?:the )?file",
        r"No changes to apply",
        r"Tool execution aborted",
    ),
    settings={
        "base_url": "the provider's `options.baseURL` in `opencode.json`",
        "max_tokens": "the model's `limit.output` in `opencode.json`",
        "context": "the model's `limit.context` in `opencode.json`",
        "timeout": "the provider's `options.timeout` in `opencode.json`",
    },
    commands=("opencode", "opencode-ai"),
    point=_point,
    was_run=True,
)
