"""The pi coding agent."""

from collections.abc import Mapping
from pathlib import PurePath

from toolglass_adapters.harnesses.base import Harness, SideRequest
from toolglass_adapters.harnesses.pointing import NO_KEY, OWN_PROVIDER, Launch, Pointing
from toolglass_adapters.wire.jsonio import JsonObject, as_object, as_objects, as_text, dumps

_NEW_MODEL = {
    "reasoning": False,
    "input": ["text"],
    "cost": dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 0),
    "contextWindow": 128_000,
    "maxTokens": 16_384,
}
"""pi's own defaults for a model in `models.json`."""


def _selected(launch: Launch, folder: PurePath, models: Mapping[str, list[object]]) -> str:
    asked = launch.model or launch.option("--model")
    offering = (name for name, ids in models.items() if asked in ids or asked.startswith(f"{name}/"))
    settings = launch.read_json(folder / "settings.json") | launch.read_json(
        launch.working_folder / ".pi/settings.json"
    )
    return launch.option("--provider") or next(offering, "") or as_text(settings.get("defaultProvider"))


def _point(launch: Launch) -> Pointing:
    """An extension can give a provider another URL."""
    folder = launch.path("PI_CODING_AGENT_DIR", ".pi/agent")
    listed = {
        name: as_object(one)
        for name, one in as_object(launch.read_json(folder / "models.json").get("providers")).items()
    }
    models = {
        name: [model.get("id") for model in as_objects(one.get("models"))] for name, one in listed.items()
    }
    urls = {name: one.get("baseUrl") for name, one in listed.items()}
    changes: dict[str, JsonObject] = {}
    for name in launch.providers_to_point(urls, _selected(launch, folder, models)):
        is_messages = listed.get(name, {}).get("api", name) in ("anthropic", "anthropic-messages")
        changes[name] = {"baseUrl": launch.url if is_messages else launch.base_url}
    after = []
    if model := launch.model:
        if (
            name := next((name for name in changes if model in models.get(name, ())), OWN_PROVIDER)
        ) not in changes:
            changes[name] = {"baseUrl": launch.base_url, "api": "openai-completions", "apiKey": NO_KEY}
            changes[name]["models"] = [{"id": model, "name": model, **_NEW_MODEL}]
        after = ["--provider", name, "--model", model]
    calls = "".join(
        f"  pi.registerProvider(...{dumps([name, one]).decode()});\n" for name, one in changes.items()
    )
    files = {"toolglass.js": f"export default function (pi) {{\n{calls}}}\n"}
    return Pointing(
        after=["--extension", str(launch.scratch_folder / "toolglass.js"), *after],
        files=files,
        has_foreign_keys=not all(launch.is_upstream(urls.get(one)) for one in changes if one != OWN_PROVIDER),
    )


PI = Harness(
    name="pi",
    title="pi",
    user_agent=r"pi/",
    system_prompt=r"You are an? (?:expert )?coding assistant (?:operating|running) inside pi\b"
    r"|You are a context summarization assistant",
    side_requests=(SideRequest("compaction", "system", r"^You are a context summarization assistant"),),
    summary=r"The conversation history before this point was compacted",
    error_forms=(r"Validation failed for tool", r"Found \d+ occurrences of the text", r"No changes made to "),
    error_endings=(r"Command (?:exited with code [1-9]\d*|timed out after \d+ seconds|aborted)",),
    settings={
        "base_url": "the provider's `baseUrl` in `~/.pi/agent/models.json`",
        "max_tokens": "the model's `maxTokens` in `~/.pi/agent/models.json`",
        "context": "the model's `contextWindow` in `~/.pi/agent/models.json`",
    },
    commands=("pi", "pi-coding-agent"),
    point=_point,
    was_run=True,
)
