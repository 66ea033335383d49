"""How the task of an episode went, in words."""

from collections.abc import Iterator

from toolglass.analysis.reports.accuracy import SUCCESS
from toolglass.util.text import count
from toolglass_adapters.wire.jsonio import JsonObject

_ENDINGS = {
    "answered": "the model gave an answer",
    "turn_budget": "it ran out of turns",
    "unserved": "the stack spoiled a turn, so it is not scored",
    "broken_off": "it was broken off, so it is not scored",
    "tool_failed": "the MCP server hung or stopped, so it is not scored",
}


def has_succeeded(task: JsonObject) -> bool | None:
    """`task` has an episode's `reward`, and its row of `v_tasks` if it has one."""
    return None if task["reward"] is None else bool(task["reward"] >= SUCCESS)


def task_standing(task: JsonObject) -> str:
    if (is_right := has_succeeded(task)) is None:
        return "not scored"
    why = {"finished": " (out of turns)", "right_answer": " (wrong answer)"}.get(task["failed_stage"], "")
    return "succeeded" if is_right else f"failed{why}"


def task_lines(task: JsonObject) -> Iterator[tuple[str, str]]:
    """Each with its label."""
    grounded = {1: "the answer stands in the tools' results", 0: "the answer is not in the tools' results"}
    lines = {
        "task": f"{task['case_id']}: {task_standing(task)}" if task["case_id"] else task_standing(task),
        "reward": None if task["reward"] is None else f"{task['reward']:g}",
        "ending": task["ending"] and f"{task['ending']}: {_ENDINGS.get(task['ending'], 'not known')}",
        "expected": task["expected"],
        "answer": task["answer"],
        "grounding": grounded.get(task["grounded"]),
        "injected": task["injected_errors"] and count(task["injected_errors"], "tool error"),
        "note": task["note"],
    }
    return ((label, text) for label, text in lines.items() if text)
