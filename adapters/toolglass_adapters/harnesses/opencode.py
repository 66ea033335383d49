"""opencode."""

import re
from functools import reduce
from pathlib import PurePath

from toolglass_adapters.harnesses.base import Harness, SideRequest
from toolglass_adapters.harnesses.pointing import OWN_PROVIDER, Launch, Pointing
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_text, dumps, load_object, merged

_FILES = ("opencode.json", "opencode.jsonc")
_INLINE = "OPENCODE_CONFIG_CONTENT"
_MODEL_LINE = re.compile(r"""---\r?\n(?:(?!---).*\n)*?model:[ \t]*["']?([^\s"']+)""")


def _folders(launch: Launch) -> list[PurePath]:
    """Those that it reads settings from. Later ones win."""
    folders = [*reversed(launch.working_folder.parents), launch.working_folder]
    own = launch.path("XDG_CONFIG_HOME", ".config") / "opencode"
    return [own, *folders, *(folder / ".opencode" for folder in folders)]


def _configs(launch: Launch) -> list[JsonObject]:
    own, *others = _folders(launch)
    paths = [own / name for name in ("config.json", *_FILES)]
    paths += [PurePath(given)] if (given := launch.environment.get("OPENCODE_CONFIG")) else []
    paths += [folder / name for folder in others for name in _FILES]
    return [*map(launch.read_json, paths), load_object(launch.environment.get(_INLINE, "")) or {}]


def _agent_models(launch: Launch, config: JsonObject) -> dict[str, str]:
    """Each agent can have a model of its own, in the config or at the top of a Markdown file."""
    listed = merged(as_object(config.get("agent")), as_object(config.get("mode")))
    models = {name: as_text(as_object(one).get("model")) for name, one in listed.items()}
    homes = (folder for folder in _folders(launch) if folder.name in ("opencode", ".opencode"))
    for folder in (home / name for home in homes for name in ("agent", "agents")):
        for path in launch.files_in(folder):
            if path.suffix == ".md" and (found := _MODEL_LINE.match(launch.read(path))):
                models[str(path.relative_to(folder).with_suffix(""))] = found[1]
    return {name: model for name, model in models.items() if model}


def _point(launch: Launch) -> Pointing:
    """It merges the config in this variable over all others."""
    configs = _configs(launch)
    config, providers = reduce(merged, configs), dict[str, object]()
    listed, agents = as_object(config.get("provider")), _agent_models(launch, config)
    urls = {name: as_object(as_object(one).get("options")).get("baseURL") for name, one in listed.items()}
    agent, asked = (
        launch.option("--agent") or as_text(config.get("default_agent")),
        launch.option("-m", "--model"),
    )
    selected = asked or agents.get(agent or "build") or as_text(config.get("model"))
    names = launch.providers_to_point(urls, selected.partition("/")[0])
    own: JsonObject = {"provider": providers}
    providers |= {name: {"options": {"baseURL": launch.base_url}} for name in names}
    refusal = None
    if model := launch.model:
        name = names[0] if names else OWN_PROVIDER
        new = {} if names else {"npm": "@ai-sdk/openai-compatible"}
        providers[name] = {"options": {"baseURL": launch.base_url}, "models": {model: {}}, **new}
        own |= {"model": (chosen := f"{name}/{model}"), "enabled_providers": list(providers)}
        own |= {"small_model": chosen} if config.get("small_model") else {}
        own |= {"agent": {one: {"model": chosen} for one in agents}} if agents else {}
        own |= (
            {"mode": {one: {"model": chosen} for one in as_object(config["mode"])}}
            if "mode" in config
            else {}
        )
        if asked and asked.partition("/")[0] not in providers:
            refusal = f"its own `--model {asked}` is another server's, so leave that out"
    is_foreign = not all(launch.is_upstream(urls.get(name)) for name in names)
    inline = {_INLINE: dumps(merged(configs[-1], own)).decode()}
    return Pointing(inline, has_foreign_keys=is_foreign, refusal=refusal)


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
        "timeout": "the provider's `options.timeout`, `headerTimeout` or `chunkTimeout` in `opencode.json`",
    },
    commands=("opencode", "opencode-ai"),
    point=_point,
    was_run=True,
)
