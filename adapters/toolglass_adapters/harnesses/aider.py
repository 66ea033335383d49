"""Aider. It offers no tools, so its traffic is recorded and counts in no rate."""

from toolglass_adapters.harnesses.base import Harness, SideRequest
from toolglass_adapters.harnesses.pointing import NO_KEY, Launch, Pointing, litellm_model


def _point(launch: Launch) -> Pointing:
    """Its flags beat its config and `.env` files."""
    after = ["--openai-api-base", launch.base_url]
    after += [
        word
        for name in ("OLLAMA_API_BASE", "ANTHROPIC_API_BASE")
        for word in ("--set-env", f"{name}={launch.url}")
    ]
    folders = (launch.working_folder, *launch.working_folder.parents, launch.path("HOME", ""))
    paths = [folder / name for folder in folders for name in (".env", ".aider.conf.yml")]
    paths += [launch.working_folder / one for one in launch.options("--env-file", "--config", "-c")]
    is_named = launch.option("--openai-api-key", "--anthropic-api-key", "--api-key")
    is_foreign = (not is_named and launch.has_no_local_set_up(*map(launch.read, paths))) or None
    if not launch.model:
        return Pointing(after=after, has_foreign_keys=is_foreign)
    key = launch.environment.get("OPENAI_API_KEY") or NO_KEY
    after += ["--model", litellm_model(launch.model)]
    return Pointing({"OPENAI_API_KEY": key}, after=after, has_foreign_keys=is_foreign)


AIDER = Harness(
    name="aider",
    title="Aider",
    system_prompt=r"Act as an expert (?:software developer|code analyst|architect)"
    r"|You are an expert software engineer that generates concise, one-line Git"
    r"|\*Briefly\* summarize this partial",
    side_requests=(
        SideRequest("title", "system", r"generates concise, one-line Git commit messages"),
        SideRequest("compaction", "system", r"^\*Briefly\* summarize this partial conversation"),
    ),
    canned_reply=r"Ok(?:\.|, (?:any changes I propose|I won't try and edit|I will use these|based on your))"
    r"[^\n]*",
    summary=r"I spoke to you previously about a number of things",
    settings={
        "base_url": "`--openai-api-base`, or `OLLAMA_API_BASE`",
        "max_tokens": "`extra_params.max_tokens` in `.aider.model.settings.yml`",
        "context": "`max_input_tokens` in `.aider.model.metadata.json`",
        "timeout": "`--timeout`",
    },
    commands=("aider", "aider-chat"),
    point=_point,
    was_run=True,
)
