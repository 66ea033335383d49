"""Whether the tools reached the prompt, from the prompt itself or from what they add to its size."""

from typing import Literal, NamedTuple

from toolglass.verdicts import prompt_size
from toolglass.verdicts.prompt_losses import PromptLosses
from toolglass_adapters.model.turn import Request


class ToolsInPrompt(NamedTuple):
    share: Literal["all", "some", "none"]
    evidence: str


def tools_in_prompt(
    request: Request, losses: PromptLosses | None, added_tokens: int | None, prompt_tokens: int | None
) -> ToolsInPrompt | None:
    """None if it cannot be told. `added_tokens` is the prompt's size with the tools, less that without."""
    if losses:
        if losses.tools_shown:
            return ToolsInPrompt("all", "the rendered prompt holds the tools")
        if len(losses.tools) == len(prompt_size.in_prompt(request.tools.values())):
            return ToolsInPrompt("none", "the rendered prompt holds none of the tools")
        lacking = f"the rendered prompt lacks {' and '.join(losses.tools)}"
        return ToolsInPrompt("some", lacking) if losses.tools else None
    if added_tokens is None:
        return None
    counts = f"the tools add {added_tokens} tokens to the prompt"
    if added_tokens >= prompt_size.tools_at_least(request.tools.values()) / 2:
        return ToolsInPrompt("all", counts)
    # A count that leaves out the cached part can go either way, but is not the same twice by chance.
    # It is the same, though, when both prompts are cut to the context.
    if added_tokens == 0 and not prompt_size.at_context_limit(prompt_tokens or 0):
        return ToolsInPrompt("none", counts)
    return None
