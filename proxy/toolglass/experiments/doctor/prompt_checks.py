"""Whether all of a request reaches the model: its schemas, its history, and its length."""

import re

from toolglass.experiments.doctor import probes
from toolglass.experiments.doctor.results import DoctorCheck, passed, unchecked
from toolglass.experiments.doctor.setup import SetupUnderTest
from toolglass.util.text import one_line
from toolglass.verdicts.checks.prompt import RENDER_HISTORY
from toolglass.verdicts.outcomes import FINISHED
from toolglass_adapters.model.codes import FlagName, Outcome

_NO_COUNTS = "the stack gives neither its rendered prompt nor token counts"
_ABOUT_LENGTH = re.compile(r"context|length|too (?:long|large|many tokens)", re.I)
_PADDING = 40
_LARGEST_CONTEXT = 300_000  # beyond this, a stack that does not refuse would be kept busy for long


async def schema(setup: SetupUnderTest) -> DoctorCheck:
    prompt = "Book two seats on TP123."
    if lost := await setup.losses(prompt, tools=[probes.booking_tool(*probes.LIMITS, structure=True)]):
        if lost.of_schemas:
            return setup.failed(FlagName.SCHEMA_STRIPPED, lost.of_schemas)
        return passed("the rendered prompt holds limits, patterns, defaults, references and alternatives")
    if not (plain := await setup.tokens(prompt, tools=[probes.booking_tool()])):
        return unchecked(_NO_COUNTS)
    sizes = {name: await setup.tokens(prompt, tools=[probes.booking_tool(name)]) for name in probes.LIMITS}
    if lost_names := ", ".join(name for name, tokens in sizes.items() if tokens == plain):
        return setup.failed(
            FlagName.SCHEMA_STRIPPED, f"the prompt has {plain} tokens with or without {lost_names}"
        )
    if all((tokens or 0) > plain for tokens in sizes.values()):
        return passed(f"each of {', '.join(sizes)} makes the prompt longer")
    return unchecked("the stack's token counts do not follow the size of the prompt")


async def history(setup: SetupUnderTest) -> DoctorCheck:
    if lost := await setup.losses(probes.history()):
        if lost.of_history:
            return setup.failed(FlagName.PROMPT_TRUNCATED, lost.of_history, fix=RENDER_HISTORY)
        return passed("the rendered prompt holds an earlier call and its result")
    first = await setup.ask(probes.history(), max_tokens=1)
    if first.outcome == Outcome.REJECTED:
        said = f"a history with a call and its result is refused: {one_line(first.facts.error or '', 200)}"
        return setup.failed(Outcome.REJECTED, said, first, fix=RENDER_HISTORY)
    usual, long = first.facts.reply.prompt_tokens, probes.filler(_PADDING)
    call, result = (
        await setup.tokens(probes.history(city=long)),
        await setup.tokens(probes.history(result=long)),
    )
    if not usual or not call or not result:
        return unchecked(_NO_COUNTS)
    counts = f"the prompt has {usual} tokens, {call} with a longer call and {result} with a longer result"
    if usual in (call, result):
        return setup.failed(FlagName.PROMPT_TRUNCATED, counts, first, fix=RENDER_HISTORY)
    return passed(counts) if min(call, result) - usual >= _PADDING / 2 else unchecked(counts)


async def overflow(setup: SetupUnderTest) -> DoctorCheck:
    size = setup.context_size
    if not size or size > _LARGEST_CONTEXT:
        return unchecked(
            "the context is too large to fill" if size else "the stack does not give its context size"
        )
    words = size + size // 8 + 16
    verdict = await setup.ask(probes.too_long(words), tools=None, max_tokens=1)
    facts, sent = verdict.facts, f"{words:,} words were sent to a context of {size:,} tokens"
    if facts.status == 413 or _ABOUT_LENGTH.search(facts.error or ""):
        return passed(f"it answers HTTP {facts.status}: {one_line(facts.error or '', 160)}")
    tokens = facts.reply.prompt_tokens
    if verdict.outcome not in FINISHED or (tokens or 0) >= words:
        return unchecked(f"{sent}, and the reply does not show whether they were cut")
    kept = f" from a prompt of {tokens:,} tokens" if tokens else ""
    return setup.failed(FlagName.PROMPT_TRUNCATED, f"{sent}, and it answered{kept} with no error", verdict)
