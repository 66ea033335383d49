"""The fixed ReAct loop: ask, run the calls, and ask again, until an answer comes or the turns are spent."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from toolglass.analysis.reports.tasks import TaskEnding, TaskResult
from toolglass.experiments.tasks.task import SUBMIT, Task, Transcript
from toolglass.verdicts import Verdict
from toolglass.verdicts.outcomes import FINISHED
from toolglass_adapters.model.turn import Call, Message
from toolglass_adapters.protocols.chat.writing import write_message
from toolglass_adapters.wire.jsonio import JsonObject, dumps


def _for_history(call: Call, number: int) -> Call:
    """A call as the next request repeats it.

    Stacks choke on an earlier call that has no id, or whose arguments do not parse.
    """
    return replace(call, id=call.id or f"call{number:05}", arguments=call.arguments or {})


def _step(task: Task, verdict: Verdict, transcript: Transcript) -> list[Message]:
    """The model's calls and their results. Like most harnesses, it takes a call in text for an answer."""
    reply = verdict.facts.reply
    calls = [_for_history(call, len(transcript.called) + n) for n, call in enumerate(reply.calls)]
    messages = [Message("assistant", reply.content, calls)]
    for call, kept in zip(reply.calls, calls, strict=True):
        result = task.execute(call)
        transcript.called.append(call.name)
        if call.name == SUBMIT and "error" not in result and transcript.submitted is None:
            transcript.submitted = call.arguments
        messages.append(Message("tool", dumps(result).decode(), call_id=kept.id))
    if transcript.submitted is None:  # it was written before this turn's results could be seen
        transcript.results += "".join(message.text for message in messages[1:])
    return messages


async def run_episode(
    task: Task, ask: Callable[[list[JsonObject]], Awaitable[Verdict | None]], max_turns: int
) -> TaskResult:
    """Runs a task to its end, and judges it. `ask` gives None when there is no answer to go on from."""
    messages, transcript = list(task.case.messages), Transcript()
    ending: TaskEnding = "turn_budget"
    for _ in range(max_turns):
        if (verdict := await ask(messages)) is None:
            return TaskResult("broken_off", False, None, None)
        if verdict.outcome not in FINISHED or not verdict.facts.reply.calls:
            ending, transcript.said = (
                "answered" if verdict.outcome in FINISHED else "unserved",
                verdict.facts.answer,
            )
            break
        messages += map(write_message, _step(task, verdict, transcript))
        if transcript.submitted is not None:
            ending = "answered"
            break
    answer = transcript.said if transcript.submitted is None else dumps(transcript.submitted).decode()
    return TaskResult(ending, *task.judge(transcript), answer)
