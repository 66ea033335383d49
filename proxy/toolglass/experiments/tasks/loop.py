"""The fixed ReAct loop: ask, run the calls, and ask again, until an answer comes or the turns are spent."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from toolglass.analysis.reports.tasks import TaskEnding, TaskResult
from toolglass.experiments.tasks.task import SUBMIT, RunCall, Task, ToolResult, Transcript
from toolglass.verdicts import Verdict
from toolglass.verdicts.calls import check_call
from toolglass.verdicts.outcomes import FINISHED
from toolglass_adapters.model.turn import Call, Message
from toolglass_adapters.protocols.chat.writing import write_message
from toolglass_adapters.wire.jsonio import JsonObject, dumps


def _for_history(call: Call, number: int) -> Call:
    """A call as the next request repeats it.

    Stacks choke on an earlier call that has no id, or whose arguments do not parse.
    """
    return replace(call, id=call.id or f"call{number:05}", arguments=call.arguments or {})


async def _result(task: Task, call: Call, run_call: RunCall) -> ToolResult:
    """A bad call gets an error for its result, as from any harness, and may be tried again."""
    checked = check_call(call, task.case.gold.offered)
    if checked.fault or checked.call.arguments is None:
        return ToolResult(dumps({"error": checked.problem}).decode(), is_error=True)
    return await run_call(call.name, checked.call.arguments)


async def _step(task: Task, verdict: Verdict, transcript: Transcript, run_call: RunCall) -> list[Message]:
    """The model's calls and their results. Like most harnesses, it takes a call in text for an answer."""
    reply, results = verdict.facts.reply, ""
    calls = [_for_history(call, len(transcript.called) + n) for n, call in enumerate(reply.calls)]
    messages = [Message("assistant", reply.content, calls)]
    for call, kept in zip(reply.calls, calls, strict=True):
        result = await _result(task, call, run_call)
        transcript.called.append(call.name)
        if (
            call.name == SUBMIT
            and SUBMIT in task.runs
            and not result.is_error
            and transcript.submitted is None
        ):
            transcript.submitted = call.arguments
        messages.append(Message("tool", result.text, call_id=kept.id))
        results += "" if result.is_error else f"{result.text}\n"
    if transcript.submitted is None:  # it was written before this turn's results could be seen
        transcript.results += results
    return messages


async def run_episode(
    task: Task,
    ask: Callable[[list[JsonObject]], Awaitable[Verdict | None]],
    run_call: RunCall,
    max_turns: int,
) -> TaskResult:
    """Runs a task to its end, and judges it. `ask` gives None when there is no answer to go on from."""
    messages, transcript = list(task.case.messages), Transcript()
    ending: TaskEnding = "turn_budget"
    for _ in range(max_turns):
        if (verdict := await ask(messages)) is None:
            return TaskResult("broken_off", False, None, None, expected=task.expected)
        if verdict.outcome not in FINISHED or not verdict.facts.reply.calls:
            ending, transcript.said = (
                "answered" if verdict.outcome in FINISHED else "unserved",
                verdict.facts.answer,
            )
            break
        messages += map(write_message, await _step(task, verdict, transcript, run_call))
        if transcript.submitted is not None:
            ending = "answered"
            break
    answer = transcript.said if transcript.submitted is None else dumps(transcript.submitted).decode()
    return TaskResult(ending, *task.judge(transcript), answer, task.expected)
