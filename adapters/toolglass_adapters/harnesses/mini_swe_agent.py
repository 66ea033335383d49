"""mini-swe-agent."""

from toolglass_adapters.harnesses.base import Harness
from toolglass_adapters.harnesses.pointing import NO_KEY, Launch, Pointing, litellm_model


def _point(launch: Launch) -> Pointing:
    """Any `-c` takes the place of its default config, which then has to be named too."""
    own = launch.path("MSWEA_GLOBAL_CONFIG_DIR", ".config/mini-swe-agent") / ".env"
    saved = launch.saved_variables(own) | dict(launch.environment)
    model = litellm_model(launch.model) if launch.model else launch.option("-m", "--model")
    adds_its_path = (model or saved.get("MSWEA_MODEL_NAME", "")).startswith(("ollama", "anthropic/"))
    after = (
        [] if launch.option("-c", "--config") else ["-c", saved.get("MSWEA_MINI_CONFIG_PATH", "mini.yaml")]
    )
    after += ["-c", f"model.model_kwargs.api_base={launch.url if adds_its_path else launch.base_url}"]
    configs = [*launch.options("-c", "--config"), saved.get("MSWEA_MINI_CONFIG_PATH", "")]
    texts = map(launch.read, [own, *(launch.working_folder / one for one in configs)])
    is_foreign = launch.has_no_local_set_up(*texts) or None
    if not launch.model:
        return Pointing(after=after, has_foreign_keys=is_foreign)
    key = launch.environment.get("OPENAI_API_KEY") or NO_KEY
    # LiteLLM has no price for a local model, and mini stops at that.
    variables = {
        "OPENAI_API_KEY": key,
        "MSWEA_COST_TRACKING": saved.get("MSWEA_COST_TRACKING", "ignore_errors"),
    }
    return Pointing(variables, after=[*after, "--model", model], has_foreign_keys=is_foreign)


MINI_SWE_AGENT = Harness(
    name="mini-swe-agent",
    title="mini-swe-agent",
    system_prompt=r"You are a helpful assistant that can interact (?:multiple times )?with a computer",
    error_forms=(r"<returncode>-?[1-9]", r"Tool call error:"),
    settings={
        "base_url": "`model.model_kwargs.api_base`",
        "max_tokens": "`model.model_kwargs.max_tokens`",
        "timeout": "`model.model_kwargs.timeout`",
    },
    commands=("mini", "mini-swe-agent"),
    point=_point,
    was_run=True,
)
