"""Qwen Code."""

from functools import reduce
from pathlib import PurePath

from toolglass_adapters.harnesses.base import Harness, SideRequest
from toolglass_adapters.harnesses.pointing import NO_KEY, Launch, Pointing
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects, as_text, dumps, merged

_SYSTEM_SETTINGS = "QWEN_CODE_SYSTEM_SETTINGS_PATH"


def _pointed(launch: Launch, entries: object, model: str) -> object:
    """A list of `modelProviders`, whose URLs beat every variable and flag."""
    if not isinstance(entries, list):
        return entries
    return [
        one
        | {
            "baseUrl": launch.base_url
            if as_text(one.get("baseUrl")).rstrip("/").endswith("/v1")
            else launch.url
        }
        if one.get("id") == model or launch.is_upstream(one.get("baseUrl"))
        else one
        for one in as_objects(entries)
    ]


def _point(launch: Launch) -> Pointing:
    """Its system settings win over the user's and the project's, and can come from any file."""
    system = launch.read_json(
        PurePath(launch.environment.get(_SYSTEM_SETTINGS) or "/etc/qwen-code/settings.json")
    )
    folders = (launch.path("QWEN_HOME", ".qwen"), launch.working_folder / ".qwen")
    config = reduce(merged, [*(launch.read_json(folder / "settings.json") for folder in folders), system])
    model = (
        launch.model or launch.option("-m", "--model") or as_text(as_object(config.get("model")).get("name"))
    )
    listed = as_object(config.get("modelProviders"))
    own: JsonObject = {"modelProviders": {kind: _pointed(launch, one, model) for kind, one in listed.items()}}
    variables = {"OPENAI_BASE_URL": launch.base_url, "ANTHROPIC_BASE_URL": launch.url}
    auth = as_object(as_object(config.get("security")).get("auth"))
    if launch.model and auth.get("selectedType") != "openai":
        own["security"] = {"auth": {"selectedType": "openai"}}
        variables["OPENAI_API_KEY"] = launch.environment.get("OPENAI_API_KEY") or NO_KEY
    after = ["--model", launch.model] if launch.model else []
    after += ["--openai-base-url", launch.base_url] if launch.option("--openai-base-url") else []
    variables[_SYSTEM_SETTINGS] = str(launch.scratch_folder / "settings.json")
    # Without its version, Qwen Code would migrate the file.
    text = dumps(merged(system, own | {key: config[key] for key in ("$version",) if key in config})).decode()
    return Pointing(variables, after=after, files={"settings.json": text})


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
        "timeout": "`model.generationConfig.timeout` in `settings.json`",
    },
    commands=("qwen", "qwen-code"),
    point=_point,
    was_run=True,
)
