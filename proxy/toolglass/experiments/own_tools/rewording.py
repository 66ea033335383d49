"""Has a model put generated requests into its own words, and keeps those that the gold still fits."""

from collections.abc import Sequence

from toolglass.experiments.client.session import Session
from toolglass.experiments.client.targets import Target
from toolglass.experiments.client.workers import Workers
from toolglass.experiments.own_tools.cases import spelled
from toolglass.experiments.tasks.live import holds
from toolglass.verdicts.prompt_parts import values_in
from toolglass_adapters.formats.gold import Case
from toolglass_adapters.model.codes import Outcome
from toolglass_adapters.wire.jsonio import dumps

MODEL_WRITTEN = "model-written"
_INSTRUCTION = (
    "Rewrite this request as a person would say it to an assistant. Keep every value exactly as it is, and "
    "add nothing. Reply with the rewritten request alone.\n\n{}"
)
_MAX_TOKENS = 1024


def can_be_reworded(case: Case) -> bool:
    """Where no call is right, nothing could show that a model had not added the reason for one."""
    return bool(case.gold.calls)


def keeps_the_values(case: Case, request: str) -> bool:
    """Each value that the generated request gave must stand in the new one, letter for letter."""
    call, before = case.gold.calls[0], case.messages[-1]["content"]
    given = {
        name: right[0] for name, right in call.allowed.items() if f"{name} is {spelled(right[0])}" in before
    }
    texts = (one if isinstance(one, str) else spelled(one) for _, one in values_in(given, ""))
    return all(not text or (text in request and holds(request, text)) for text in texts)


async def reword(
    cases: Sequence[Case], target: Target, seed: int, session: Session, workers: Workers
) -> None:
    """Changes the cases in place. The requests are stored as probes."""

    async def one(case: Case) -> None:
        before = case.messages[-1]["content"]
        messages = [{"role": "user", "content": _INSTRUCTION.format(before)}]
        body = dumps({"model": target.model, "messages": messages, "seed": seed, "max_tokens": _MAX_TOKENS})
        verdict = await session.probe(target, body, "generate", witness=False)
        request = verdict.facts.answer.strip()
        is_whole = verdict.outcome == Outcome.PROSE and verdict.facts.reply.finish == "stop"
        if is_whole and request not in ("", before) and keeps_the_values(case, request):
            case.messages[-1]["content"] = request
            case.tags |= {"wording": MODEL_WRITTEN, "written_by": target.model}
        workers.advance()

    await workers.each(cases, one)
