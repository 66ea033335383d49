"""Claude Code."""

from toolglass_adapters.harnesses.base import Harness, SideRequest
from toolglass_adapters.harnesses.pointing import NO_KEY, Launch, Pointing
from toolglass_adapters.wire.jsonio import dumps, load_object, merged

_MODELS = ("ANTHROPIC_MODEL", *(f"ANTHROPIC_DEFAULT_{size}_MODEL" for size in ("HAIKU", "SONNET", "OPUS")))


def _point(launch: Launch) -> Pointing:
    """The `env` of its settings files beats the environment, and `--settings` beats those files."""
    variables = {"ANTHROPIC_BASE_URL": launch.url} | (
        dict.fromkeys(_MODELS, launch.model) if launch.model else {}
    )
    given = launch.option("--settings")
    settings = (load_object(given) or launch.read_json(launch.working_folder / given)) if given else {}
    files = {"settings.json": dumps(merged(settings, {"env": variables})).decode()}
    if not (launch.environment.get("ANTHROPIC_API_KEY") or launch.environment.get("ANTHROPIC_AUTH_TOKEN")):
        variables["ANTHROPIC_AUTH_TOKEN"] = NO_KEY  # or it would ask for a login, and send that upstream
    return Pointing(
        variables, after=["--settings", str(launch.scratch_folder / "settings.json")], files=files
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
        "timeout": "`API_TIMEOUT_MS`",
    },
    commands=("claude", "claude-code"),
    point=_point,
    was_run=True,
)
