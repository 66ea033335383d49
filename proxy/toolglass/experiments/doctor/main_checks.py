"""Whether tool calling works at all: the gate, the prompt, the parser, and then the model."""

from collections import Counter
from dataclasses import replace

from toolglass.experiments.client.session import CHAT_PATH, UpstreamError
from toolglass.experiments.doctor import probes
from toolglass.experiments.doctor.results import DoctorCheck, passed, unchecked
from toolglass.experiments.doctor.setup import SetupUnderTest
from toolglass.util.text import one_line
from toolglass.verdicts import Verdict, classify
from toolglass.verdicts.observations import calls_written, describe
from toolglass.verdicts.outcomes import FINISHED, USABLE
from toolglass.verdicts.tools_in_prompt import tools_in_prompt
from toolglass_adapters.model.codes import Blame, FlagName, Outcome

_CHECK_PARSER = "Check that the server's tool-call parser fits this model."
_BETTER_MODEL = "Use a model that was trained to call tools, with its own chat template."


def _fix(setup: SetupUnderTest, verdict: Verdict) -> str | None:
    """The fix for a reply, judged again now that the stack is known: an error alone may not show which."""
    stack, version = setup.identity
    return classify(replace(verdict.facts.exchange, stack=stack, stack_version=version)).diagnosis.remedy


def what_came(verdict: Verdict) -> str:
    facts = verdict.facts
    return f"HTTP {facts.status}: {one_line(facts.error, 300)}" if facts.error else verdict.outcome


async def accepted(setup: SetupUnderTest) -> DoctorCheck:
    first = await setup.ask(probes.ONE_CALL)
    setup.samples.append(first)
    if first.outcome in FINISHED or first.outcome == Outcome.SERVER_PARSE_FAILURE:
        return passed("a request with tools ran")
    if first.outcome != Outcome.GATED:
        control = await setup.ask(probes.ONE_CALL, tools=None, max_tokens=1)
        if control.outcome not in FINISHED:
            raise UpstreamError(f"even a request with no tools fails: {what_came(control)}")
        if first.facts.status == 200:  # it ran, and the parser's check will say how it ended
            return passed("a request with tools ran")
    control_too = "" if first.outcome == Outcome.GATED else ", and the same request works without tools"
    return setup.failed(first.outcome, what_came(first) + control_too, first, fix=_fix(setup, first))


async def prompt(setup: SetupUnderTest) -> DoctorCheck:
    first, lost = setup.samples[0], await setup.losses(probes.ONE_CALL)
    tokens, added, counts = first.facts.reply.prompt_tokens, None, None
    if lost is None:
        without = await setup.tokens(probes.ONE_CALL, tools=None)
        if first.outcome in USABLE:
            return passed("the model called a tool that only the tool list names")
        if not tokens or not without:
            return unchecked("the stack gives neither its rendered prompt nor token counts")
        added, counts = tokens - without, f"the prompt has {tokens} tokens with tools, and {without} without"
    seen = tools_in_prompt(first.facts.request, lost, added, tokens)
    if seen is None:
        return unchecked(counts or "the rendered prompt may or may not hold them")
    if seen.share == "all":
        return passed(counts or seen.evidence)
    return setup.failed(FlagName.TOOLS_DROPPED, counts or seen.evidence, first)


async def _raw_calls(setup: SetupUnderTest, sample: Verdict) -> tuple[bool, str] | None:
    """Whether the model writes a valid call when no parser is in the way, and what it writes."""
    body = setup.body(sample.facts.request.messages[-1].text)
    rendered = await setup.stack.render(CHAT_PATH, body)
    if not (raw := rendered and await setup.stack.complete(rendered, CHAT_PATH, body, sample.facts.request)):
        return None
    calls = calls_written(sample.facts, raw)
    return bool(calls) and not any(checked.fault for checked in calls), describe(calls)


async def _lost_calls(setup: SetupUnderTest) -> DoctorCheck | None:
    """The failure, if the witness saw the stack lose or garble a right call."""
    lost = [
        one for one in setup.samples if one.diagnosis.cause in (FlagName.CALL_DROPPED, FlagName.CALL_ALTERED)
    ]
    if not lost:
        return None
    worst, cause = lost[0], str(lost[0].diagnosis.cause)
    code = FlagName.OUTPUT_SWALLOWED if worst.outcome == Outcome.EMPTY else cause
    said = f"{len(lost)} of {len(setup.samples)} right calls did not arrive intact. {worst.reason}"
    return setup.failed(code, said + await _parser_words(setup), worst, fix=_fix(setup, worst))


async def _parser_words(setup: SetupUnderTest) -> str:
    in_use = await setup.stack.ask(setup.stack.stack.parser_in_use)
    if in_use is None:
        return ""
    return f" The server runs the parser `{in_use}`." if in_use else " The server runs no tool-call parser."


async def parser(setup: SetupUnderTest) -> DoctorCheck:
    setup.samples += [await setup.ask(text) for text in list(probes.PROMPTS)[1:]]
    samples, total = setup.samples, len(setup.samples)
    if left := [one for one in samples if one.outcome == Outcome.TEXT_CALL]:
        said = f"{len(left)} of {total} valid calls came back as text, in the {left[0].dialect} format"
        code = (
            FlagName.CALL_IN_REASONING if FlagName.CALL_IN_REASONING in left[0].flags else Outcome.TEXT_CALL
        )
        if in_use := await _parser_words(setup):
            said += f".{in_use}"
        return setup.failed(code, said, left[0], left[0].diagnosis.blame or Blame.STACK, _fix(setup, left[0]))
    if failure := await _lost_calls(setup):
        return failure
    # What the witness has shown to be the model's own fault is for the next check.
    samples = [one for one in samples if not (one.basis == "witness" and one.blame == Blame.MODEL)]
    if hidden := [one for one in samples if one.rate_facts.hidden or one.outcome not in FINISHED]:
        worst, raw = hidden[0], await _raw_calls(setup, hidden[0])
        code = FlagName.OUTPUT_SWALLOWED if FlagName.OUTPUT_SWALLOWED in worst.flags else worst.outcome
        said = f"{len(hidden)} of {total} replies were lost: {one_line(worst.diagnosis.reason or '', 200)}"
        said += f" In a fresh raw replay the model wrote {raw[1]}" if raw else ""
        blame = Blame.STACK if raw and raw[0] else worst.diagnosis.blame or Blame.UNDETERMINED
        return setup.failed(code, said, worst, blame, _fix(setup, worst))
    if broken := [one for one in samples if one.facts.faults and one.facts.reply.calls]:
        raw = await _raw_calls(setup, broken[0])
        if raw and raw[0] and broken[0].outcome != Outcome.TRUNCATED:
            said = f"{broken[0].diagnosis.reason} In a fresh raw replay the model wrote {raw[1]}"
            return setup.failed(broken[0].outcome, said, broken[0], fix=_CHECK_PARSER)
        if raw is None and len(broken) == total:
            return unchecked("every call is broken, and the stack cannot show whether its parser did that")
    if native := sum(bool(one.facts.reply.calls) for one in setup.samples):
        return passed(f"{native} of {total} replies had native calls")
    if any(one.facts.calls for one in setup.samples):
        return unchecked(
            "the model's calls came as text, but none was valid, so a parser may have refused them"
        )
    return unchecked("the model attempted no call, so there was nothing to parse")


async def model(setup: SetupUnderTest) -> DoctorCheck:
    seen = [
        (sample, wanted)
        for sample, wanted in zip(setup.samples, probes.PROMPTS.values(), strict=True)
        if (sample.rate_facts.produced and not sample.rate_facts.hidden) or sample.blame == Blame.MODEL
    ]
    if not seen:
        return unchecked("the stack returned nothing that the model wrote")
    wrong = [
        sample
        for sample, wanted in seen
        if sample.outcome not in USABLE or {one.call.name for one in sample.facts.calls} != {wanted}
    ]
    said = f"{len(seen) - len(wrong)} of {len(seen)} simple requests got a valid call of the right tool"
    if 2 * len(wrong) <= len(seen):
        return passed(said)
    outcome = Counter(sample.outcome for sample in wrong).most_common(1)[0][0]
    example = next(sample for sample in wrong if sample.outcome == outcome)
    if outcome == Outcome.TRUNCATED:
        return unchecked(f"replies did not end within {setup.max_tokens} tokens; raise that limit")
    fix = (
        f"{_CHECK_PARSER} If it does: {_BETTER_MODEL}"
        if example.diagnosis.blame == Blame.UNDETERMINED
        else _BETTER_MODEL
    )
    code, blame = "wrong_tool" if outcome in USABLE else outcome, example.diagnosis.blame or Blame.MODEL
    return setup.failed(code, f"{said}, and most others were {code}", example, blame, fix)
