"""What the terms in a report mean, for a reader who has no manual."""

from collections.abc import Iterator

from toolglass.analysis.reports.report import Report
from toolglass.config.sections import Scorecard
from toolglass.verdicts.causes import meaning_of

_ALWAYS = {
    "harness": "The program that asks the model and runs the tools, such as a coding agent.",
    "stack": "The server that runs the model, builds its prompt and parses its calls.",
    "channel": "How the tools were offered. `native` leaves the traffic as it is.",
    "episode, turn": "One conversation; one step of it, by its last attempt.",
    "blame": "Whose act first made a call fail. `undetermined` means that the evidence does not say.",
    "witness": "Toolglass's request for the model's own text, before the stack's parser.",
    "call validity": "Of the turns in which the model tried a call, the share with a valid one.",
    "fidelity": "Of the turns that the model answered and that wanted a call, the share with a valid one.",
    "fidelity floor": "Fidelity over all attempts, with those that the stack hid counted as misses.",
    "delivered": "Of the turns that had a call or failed, the share whose calls arrived with no fault.",
    "80% [44-97] 8/10": "The mean, its 95% interval, and the count. The dot and the line draw the first two.",
}
_WITH_GOLD = {
    "gold": "The right calls for a case, or that no call is right.",
    "TCR": "Of the cases that want a call, the share with the right one.",
    "OCR": "Of the cases that want no call, the share with one. Less is better.",
    "BTA": "The mean of TCR and 1 \N{MINUS SIGN} OCR. Always or never calling gets at most 50%.",
    "served": "The stack let the model answer. Each later stage counts the turns that were still right.",
}
_WITH_TASKS = {
    "task": "A request that takes several turns, whose calls are run. Only its end is judged.",
    "success": "The share of tasks whose reward is 1 or more.",
    "ending": "`answered`, or `turn_budget` if it ran out of turns. A task is not scored if the stack "
    "spoiled a turn (`unserved`), the MCP server failed (`tool_failed`), or it was stopped (`broken_off`).",
    "grounded": "Of the answers, the share that stood in the tools' results.",
    "policy violations": "Of the tasks that forbid a tool, the share that called it. Less is better.",
    "right refusals": "Of the tasks that cannot be answered, the share that said so.",
    "recovery": "Success in the tasks that met an injected tool error.",
}
_FLIP_RATE = "Of the cases that were right, the share that misleading history made wrong. Less is better."
COMPARE_TERMS = {
    "better, worse": "The whole 95% interval of B \N{MINUS SIGN} A is on that side, and beyond the margin.",
    "undecided": "The interval does not show which is better. That does not make the two equal.",
    "margin": "The smallest difference that matters to you.",
    "pair": "One case or replayed request, on both sides.",
    "independent unit": "A case with all its repeats, or else an episode. Intervals are over these.",
    "noise": "How much changes when nothing was changed.",
    "tcr": _WITH_GOLD["TCR"],
    "ocr": _WITH_GOLD["OCR"],
    "bta": _WITH_GOLD["BTA"],
    "success": _WITH_TASKS["success"],
    "flip_rate": _FLIP_RATE,
    **{
        name.replace(" ", "_"): _ALWAYS[name]
        for name in ("delivered", "call validity", "fidelity", "fidelity floor")
    },
    "gold": _WITH_GOLD["gold"],
}


def scorecard_terms(rules: Scorecard) -> dict[str, str]:
    weights = ", ".join(
        f"{name.replace('_', ' ')} {weight:g}" for name, weight in rules.weights.model_dump().items()
    )
    return {
        "routing": "The share of turns that called the right tool, or rightly none.",
        "arguments": "Of those that called the right tool, the share with the right arguments.",
        "end to end": "The share of cases and tasks that were right as a whole.",
        "consistency": "Of the cases that were right, the share that stayed so with misleading history.",
        "score": f"The mean of those four, with the weights {weights}.",
        "eliminated": f"End to end is below {rules.eliminate_below:.0%}: use another model for this tool.",
        "watch": f"Arguments are below {rules.watch_below:.0%}: check them before a call is run.",
        "alert": f"Routing is below {rules.alert_below:.0%} for a core tool (by default, any).",
    }


def terms_in(report: Report) -> Iterator[tuple[str, str]]:
    groups = report.groups
    yield from _ALWAYS.items()
    if any(group.accuracy for group in groups):
        yield from _WITH_GOLD.items()
    if any(group.rewarded for group in groups):
        yield from _WITH_TASKS.items()
    if any(group.pollution for group in groups):
        yield "flip rate", _FLIP_RATE
    if report.scorecard_rules and any(group.scorecard for group in groups):
        yield from scorecard_terms(report.scorecard_rules).items()
    for name in dict.fromkeys(name for group in groups for name in group.outcomes):
        yield name, f"An outcome. {meaning_of(name)}"
    for name in dict.fromkeys(name for group in groups for name in group.flags):
        yield f"\N{BLACK FLAG} {name}", f"A flag. {meaning_of(name)}"
