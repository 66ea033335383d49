"""Claude Code."""

from functools import reduce
from pathlib import PurePath

from toolglass_adapters.harnesses.base import Harness, SideRequest
from toolglass_adapters.harnesses.pointing import NO_KEY, Launch, Pointing
from toolglass_adapters.wire.jsonio import as_object, dumps, load_object, merged

_MODELS = (
    *("ANTHROPIC_MODEL", "ANTHROPIC_SMALL_FAST_MODEL", "CLAUDE_CODE_SUBAGENT_MODEL"),
    *(f"ANTHROPIC_DEFAULT_{size}_MODEL" for size in ("HAIKU", "SONNET", "OPUS", "FABLE")),
)
_HOSTS = ("BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD", "GATEWAY")
_ELSEWHERE = (*(f"CLAUDE_CODE_USE_{host}" for host in _HOSTS), "ANTHROPIC_UNIX_SOCKET")
"""With any of these, it ignores its base URL."""
_BASE_URL = "ANTHROPIC_BASE_URL"
_OFF = (None, "", "0", "false", 0)
_MANAGED = ("/etc/claude-code", "/Library/Application Support/ClaudeCode")


def _refusal(launch: Launch) -> str | None:
    for path in (PurePath(folder, "managed-settings.json") for folder in _MANAGED):
        managed = as_object(launch.read_json(path).get("env"))
        if name := next((one for one in (_BASE_URL, *_ELSEWHERE) if managed.get(one) not in _OFF), None):
            return f"{path} sets {name}, which nothing can override"
    return None


def _point(launch: Launch) -> Pointing:
    """The `env` of its settings files beats the environment, and `--settings` beats those files."""
    given = launch.option("--settings")
    settings = (load_object(given) or launch.read_json(launch.working_folder / given)) if given else {}
    project = launch.working_folder / ".claude"
    paths = [launch.path("CLAUDE_CONFIG_DIR", ".claude") / "settings.json"]
    paths += [project / "settings.json", project / "settings.local.json"]
    config = reduce(merged, [*map(launch.read_json, paths), settings])
    before = {**launch.environment, **as_object(config.get("env"))}
    is_foreign = not launch.is_upstream(before.get(_BASE_URL) or "https://api.anthropic.com")
    variables = {_BASE_URL: launch.url} | {name: "" for name in _ELSEWHERE if name in before}
    variables |= dict.fromkeys(_MODELS, launch.model) if launch.model else {}
    files = {"settings.json": dumps(merged(settings, {"env": variables})).decode()}
    if not any(map(before.get, ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"))) and (
        is_foreign or not config.get("apiKeyHelper")
    ):
        variables["ANTHROPIC_AUTH_TOKEN"] = NO_KEY  # or it would ask for a login, and send that upstream
    return Pointing(
        variables,
        after=["--settings", str(launch.scratch_folder / "settings.json")],
        files=files,
        has_foreign_keys=is_foreign,
        refusal=_refusal(launch),
    )


CLAUDE_CODE = Harness(
    name="claude-code",
    title="Claude Code",
    user_agent=r"claude-cli/",
    session_headers=("x-claude-code-session-id", "x-claude-code-agent-id"),
    side_requests=(
        SideRequest(
            "title", "system", r"Generate a concise, sentence-case title|indicates a new conversation topic"
        ),
        SideRequest("compaction", "last_message", r"Your task is to create a detailed summary of th"),
        SideRequest("subagent", "headers", r"^x-claude-code-agent-id:"),
    ),
    summary=r"This session is being continued from a previous conversation",
    error_forms=(r"<tool_use_error>", r"Exit code [1-9]", r"InputValidationError"),
    settings={
        "base_url": "`ANTHROPIC_BASE_URL`",
        "max_tokens": "`CLAUDE_CODE_MAX_OUTPUT_TOKENS`",
        "context": "`CLAUDE_CODE_MAX_CONTEXT_TOKENS`",
        "timeout": "`API_TIMEOUT_MS`",
    },
    commands=("claude", "claude-code"),
    point=_point,
    was_run=True,
)
