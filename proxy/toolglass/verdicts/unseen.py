"""A model is never blamed for what it did not see. This finds the loss that a failure may come of."""

from collections.abc import Mapping, Sequence

from toolglass.util.text import clip
from toolglass.verdicts.calls import CheckedCall
from toolglass.verdicts.diagnosis import Diagnosis, diagnosis_of
from toolglass.verdicts.facts import Facts
from toolglass.verdicts.prompt_losses import PromptLosses
from toolglass.verdicts.prompt_parts import BRANCHES, ToolPart
from toolglass_adapters.model.codes import FlagName
from toolglass_adapters.model.tool_names import key_of

_TELLS_WHAT_TO_DO = ("tool", "description", "parameter", "$ref", "const", "enum", *BRANCHES)
"""Without a limit or a default, a model still knows what to call."""


def _bears_on(part: ToolPart, checked: CheckedCall) -> bool:
    broken = checked.keywords
    is_required = broken[-1:] == ("required",)
    if part.keyword == "description":
        owner = part.path[:-1]
        is_missing = (
            is_required
            and owner[:-2] == broken[:-1]
            and f'"{"".join(owner[-1:])}"' in (checked.problem or "")
        )
        return bool(owner) and (broken[: len(owner)] == owner or is_missing)
    if is_required and part.keyword == "parameter" and part.path[:-2] == broken[:-1]:
        return f'"{part.path[-1]}"' in (checked.problem or "")
    is_in_a_branch = broken[-1:] in [(key,) for key in BRANCHES] and part.path[: len(broken)] == broken
    return broken[: len(part.path)] == part.path or is_in_a_branch


def behind_a_wrong_call(
    facts: Facts, calls: Sequence[CheckedCall], lost: PromptLosses | None
) -> Diagnosis | None:
    for checked in calls:
        own = (
            part
            for part in (lost.of_tools if lost else ())
            if part.tool == key_of(checked.call, facts.request.tools) and checked.keywords
        )
        if part := next((one for one in own if _bears_on(one, checked)), None):
            if part.keyword == "description":
                finding = f"the call is wrong ({checked.problem}), and the model never saw {part.label}"
            else:
                name = part.path[-1] if part.path else part.tool
                finding = f"the call breaks `{clip(name, 80)}`, which the model was never shown"
            return diagnosis_of(facts, FlagName.SCHEMA_STRIPPED, f"the server stripped the schema: {finding}")
    return None


def behind_no_call(facts: Facts, flags: Mapping[str, str], lost: PromptLosses | None) -> Diagnosis | None:
    """For a model that said nothing, or gave prose where a call was wanted."""
    has_lost_words = lost and any(part.keyword in _TELLS_WHAT_TO_DO for part in lost.of_tools)
    causes = (
        FlagName.PROMPT_ALTERED,
        FlagName.TOOLS_SKIPPED,
        *[FlagName.SCHEMA_STRIPPED] * bool(has_lost_words),
    )
    if (cause := next((one for one in causes if one in flags), None)) is None:
        return None
    return diagnosis_of(
        facts, cause, f"the model made no call, and did not see all of the request: {flags[cause]}"
    )
