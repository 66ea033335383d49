"""What the terms in a report mean, for a reader who has no manual."""

from collections.abc import Iterator

from toolglass.analysis.reports.report import Report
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


def terms_in(report: Report) -> Iterator[tuple[str, str]]:
    groups = report.groups
    yield from _ALWAYS.items()
    if any(group.accuracy for group in groups):
        yield from _WITH_GOLD.items()
    if any(group.rewarded for group in groups):
        yield "success", "The share of tasks whose reward is 1 or more."
    for name in dict.fromkeys(name for group in groups for name in group.outcomes):
        yield name, f"An outcome. {meaning_of(name)}"
    for name in dict.fromkeys(name for group in groups for name in group.flags):
        yield f"\N{BLACK FLAG} {name}", f"A flag. {meaning_of(name)}"
