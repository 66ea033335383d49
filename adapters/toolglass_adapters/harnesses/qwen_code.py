"""Qwen Code."""

import sys
from functools import reduce
from pathlib import PurePath

from toolglass_adapters.harnesses.base import Harness, SideRequest
from toolglass_adapters.harnesses.pointing import NO_KEY, Launch, Pointing
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects, as_text, dumps, merged

_SYSTEM_SETTINGS = "QWEN_CODE_SYSTEM_SETTINGS_PATH"
_SYSTEM_DEFAULTS = "QWEN_CODE_SYSTEM_DEFAULTS_PATH"
_SYSTEM_FOLDER = "/Library/Application Support/QwenCode" if sys.platform == "darwin" else "/etc/qwen-code"


def _pointed(launch: Launch, entry: JsonObject) -> JsonObject:
    has_path = as_text(entry.get("baseUrl")).rstrip("/").endswith("/v1")
    return entry | {"baseUrl": launch.base_url if has_path else launch.url}


def _chosen(launch: Launch, listed: JsonObject, model: str, picked_url: object) -> JsonObject | None:
    """Of the `modelProviders` with this id, the one to use. A given model must be the upstream's."""
    same = [one for entries in listed.values() for one in as_objects(entries) if one.get("id") == model]
    local = [one for one in same if launch.is_upstream(one.get("baseUrl"))]
    picked = [one for one in same if one.get("baseUrl") == picked_url]
    return next(iter(local if launch.model else picked or local or same), None)


def _own_url(launch: Launch, auth: JsonObject) -> str:
    """The address that its key was set up for, when its model is none of the `modelProviders`."""
    name = "ANTHROPIC_BASE_URL" if auth.get("selectedType") == "anthropic" else "OPENAI_BASE_URL"
    folders = [launch.working_folder, *launch.working_folder.parents, launch.path("HOME", "")]
    files = (launch.saved_variables(folder / inner / ".env") for folder in folders for inner in (".qwen", ""))
    saved = next(filter(None, files), dict[str, str]())
    given = launch.option("--openai-base-url") or launch.environment.get(name)
    return given or saved.get(name) or as_text(auth.get("baseUrl"))


def _point(launch: Launch) -> Pointing:
    """Its system settings win over the user's and the project's, and can come from any file.

    The URLs of its `modelProviders` beat every variable and flag.
    """
    system_file = PurePath(launch.environment.get(_SYSTEM_SETTINGS) or f"{_SYSTEM_FOLDER}/settings.json")
    defaults = launch.environment.get(_SYSTEM_DEFAULTS) or str(system_file.parent / "system-defaults.json")
    system = launch.read_json(system_file)
    folders = (launch.path("QWEN_HOME", ".qwen"), launch.working_folder / ".qwen")
    files = [PurePath(defaults), *(folder / "settings.json" for folder in folders)]
    config = reduce(merged, [*map(launch.read_json, files), system])
    picked, listed = as_object(config.get("model")), as_object(config.get("modelProviders"))
    model = launch.model or launch.option("-m", "--model") or as_text(picked.get("name"))
    chosen = _chosen(launch, listed, model, picked.get("baseUrl"))
    providers = {
        kind: [
            _pointed(launch, one) if one is chosen or launch.is_upstream(one.get("baseUrl")) else one
            for one in as_objects(entries)
            if one is chosen or one.get("id") != model
        ]
        for kind, entries in listed.items()
        if isinstance(entries, list)
    }
    own: JsonObject = {"modelProviders": providers}
    if chosen and "baseUrl" in picked:
        own["model"] = {"baseUrl": _pointed(launch, chosen)["baseUrl"]}
    variables = {"OPENAI_BASE_URL": launch.base_url, "ANTHROPIC_BASE_URL": launch.url}
    auth = as_object(as_object(config.get("security")).get("auth"))
    if launch.model:
        own["security"] = {"auth": {"selectedType": "openai"}}
        if auth.get("selectedType") != "openai" or not (chosen or launch.is_upstream(_own_url(launch, auth))):
            variables["OPENAI_API_KEY"] = launch.environment.get("OPENAI_API_KEY") or NO_KEY
    after = ["--model", launch.model] if launch.model else []
    after += ["--openai-base-url", launch.base_url] if launch.option("--openai-base-url") else []
    variables[_SYSTEM_SETTINGS] = str(launch.scratch_folder / "settings.json")
    variables[_SYSTEM_DEFAULTS] = defaults  # or it would look for them beside that file
    # Without its version, Qwen Code would migrate the file.
    text = dumps(merged(system, own | {key: config[key] for key in ("$version",) if key in config})).decode()
    is_own = launch.is_upstream(chosen.get("baseUrl") if chosen else _own_url(launch, auth))
    is_named = not chosen and bool(launch.option("--openai-api-key"))
    return Pointing(
        variables, after=after, files={"settings.json": text}, has_foreign_keys=not (is_own or is_named)
    )


QWEN_CODE = Harness(
    name="qwen-code",
    title="Qwen Code",
    user_agent=r"QwenCode/",
    side_requests=(
        SideRequest("title", "system", r"^Generate a concise, sentence-case title"),
        SideRequest("compaction", "system", r"^You are the component that summarizes"),
        SideRequest(
            "subagent", "system", r"^You are (?:an? [\w -]{1,40} agent\b|a forked worker|selecting memories)"
        ),
        SideRequest("subagent", "system", r"^You are now acting as the managed memory extraction subagent"),
        SideRequest("subagent", "system", r"operate in non-interactive mode: do not ask the user"),
    ),
    canned_reply=r"Got it\. Thanks for the (?:additional )?context!",
    summary=r"[\s\S]{0,300}<state_snapshot>",
    error_forms=(
        r"params\S{0,200} must ",
        r"File [^\n]{1,300} has not been read in this session",
        r"(?:File path|Path) must be absolute",
    ),
    error_endings=(r"Exit Code: [1-9]\d*\nSignal: [^\n]*(?:\n[^\n]*){0,2}",),
    settings={
        "base_url": "`OPENAI_BASE_URL`, or the model's `baseUrl` under `modelProviders` in `settings.json`",
        "max_tokens": "`model.generationConfig.samplingParams.max_tokens` in `settings.json`",
        "context": "`model.generationConfig.contextWindowSize` in `settings.json`",
        "timeout": "`timeout` or `streamIdleTimeoutMs` under `model.generationConfig` in `settings.json`",
    },
    commands=("qwen", "qwen-code"),
    point=_point,
    was_run=True,
)
