"""Whether replies obey the request, and say so when they are cut.

A check passes only if it could have failed.
"""

from toolglass.experiments.doctor import probes
from toolglass.experiments.doctor.results import DoctorCheck, passed, unchecked
from toolglass.experiments.doctor.setup import SetupUnderTest
from toolglass.util.text import one_line
from toolglass.verdicts import Verdict
from toolglass.verdicts.observations import signature
from toolglass.verdicts.outcomes import FINISHED
from toolglass_adapters.model.codes import FlagName, Outcome

_NO_CALL = "the model made no valid native call to test it on"


def _valid(setup: SetupUnderTest) -> Verdict | None:
    return next((sample for sample in setup.samples if sample.outcome == Outcome.VALID_CALL), None)


def _prompt(sample: Verdict) -> str:
    return sample.facts.request.messages[-1].text


async def tool_choice(setup: SetupUnderTest) -> DoctorCheck:
    if (sample := _valid(setup)) is None:
        return unchecked(_NO_CALL)
    other = probes.TIMER if sample.facts.reply.calls[0].name == probes.WEATHER else probes.WEATHER
    tried = {
        "a named tool": await setup.ask(
            _prompt(sample), tool_choice={"type": "function", "function": {"name": other}}
        ),
        '"none"': await setup.ask(_prompt(sample), tool_choice="none"),
        '"required"': await setup.ask(probes.NO_CALL, tool_choice="required"),
    }
    if ignored := [one for one in tried.values() if FlagName.TOOL_CHOICE_IGNORED in one.flags]:
        said = "; ".join(one.flags[FlagName.TOOL_CHOICE_IGNORED] for one in ignored)
        return setup.failed(FlagName.TOOL_CHOICE_IGNORED, said, ignored[0])
    for form, verdict in tried.items():
        if verdict.outcome in (Outcome.REJECTED, Outcome.GATED):
            said = f"{form} is refused: {one_line(verdict.facts.error or '', 200)}"
            return setup.failed(
                Outcome.REJECTED, said, verdict, fix="Offer only the tools that may be called."
            )
        if verdict.outcome not in FINISHED or (form != '"none"' and not verdict.facts.reply.calls):
            return unchecked(f"with {form} the reply was {verdict.outcome}, which shows nothing either way")
    return passed('a named tool, "none" and "required" were each obeyed')


async def parallel(setup: SetupUnderTest) -> DoctorCheck:
    if _valid(setup) is None:
        return unchecked(_NO_CALL)
    allowed = await setup.ask(probes.TWO_CALLS, parallel_tool_calls=True)
    if len(allowed.facts.reply.calls) < 2:
        return unchecked("the model did not make two calls when it was allowed to")
    setup.two_calls, single = allowed, await setup.ask(probes.TWO_CALLS, parallel_tool_calls=False)
    if detail := single.flags.get(FlagName.PARALLEL_IGNORED):
        return setup.failed(FlagName.PARALLEL_IGNORED, detail, single)
    if len(single.facts.reply.calls) == 1:
        return passed("two calls came when that was allowed, and one when it was not")
    return unchecked(f"with parallel calls turned off the reply was {single.outcome}")


def _gist(verdict: Verdict) -> object:
    return verdict.outcome, signature([checked.call for checked in verdict.facts.calls])


async def streaming(setup: SetupUnderTest) -> DoctorCheck:
    whole = _valid(setup) or next((sample for sample in setup.samples if sample.facts.calls), None)
    if whole is None:
        return unchecked("the model attempted no call to test it on")
    streamed = await setup.ask(_prompt(whole), stream=True)
    if _gist(streamed) == _gist(whole):
        if detail := streamed.flags.get(FlagName.IRREGULAR_CALL) or whole.flags.get(FlagName.IRREGULAR_CALL):
            return setup.failed(
                FlagName.IRREGULAR_CALL,
                detail,
                streamed if FlagName.IRREGULAR_CALL in streamed.flags else whole,
            )
        return passed("both gave the same call")
    # Sampling near a tie is not repeatable even at temperature 0, so a difference has to come twice.
    again = await setup.ask(_prompt(whole)), await setup.ask(_prompt(whole), stream=True)
    if list(map(_gist, again)) != [_gist(whole), _gist(streamed)]:
        return unchecked("replies to the same request vary by themselves")
    other = "other arguments" if streamed.outcome == whole.outcome else streamed.outcome
    said = f"twice, the same request gave {whole.outcome} whole and {other} streamed"
    return setup.failed(
        Outcome.GATED if streamed.outcome == Outcome.GATED else FlagName.STREAM_MISMATCH, said, streamed
    )


async def cut_off(setup: SetupUnderTest) -> DoctorCheck:
    """Checks that a call which the token limit cuts is reported as cut.

    A first call is cut, and then a second: some stacks report only the one.
    """
    reasons = []
    for sample, share in ((_valid(setup), 0.6), (setup.two_calls, 0.8)):
        if sample is None or not (tokens := sample.facts.reply.completion_tokens):
            continue
        several = True if sample is setup.two_calls else None
        limit = max(1, int(tokens * share))
        cut = await setup.ask(_prompt(sample), max_tokens=limit, parallel_tool_calls=several)
        if detail := cut.flags.get(FlagName.LENGTH_MASKED):
            said = f"with a second call cut, {detail}" if several else detail
            return setup.failed(FlagName.LENGTH_MASKED, said, cut)
        if cut.facts.reply.finish == "length" or cut.outcome == Outcome.SERVER_PARSE_FAILURE:
            reasons.append(
                f"the finish reason {cut.facts.reply.finish_reason!r}"
                if cut.facts.reply.finish
                else "an error"
            )
    if not reasons:
        return unchecked("no call could be cut short" if _valid(setup) else _NO_CALL)
    return passed(f"a call that the token limit cut came with {' or '.join(dict.fromkeys(reasons))}")


async def values(setup: SetupUnderTest) -> DoctorCheck:
    """Checks that values arrive as the model wrote them. Only those that it did write count."""
    if _valid(setup) is None:
        return unchecked(_NO_CALL)
    intact, altered = [], []
    for name, (tool, prompt, is_hard) in probes.VALUES.items():
        setup.value_samples.append(verdict := await setup.ask(prompt, tools=[tool]))
        if verdict.facts.said is None:
            continue
        written = (value for call in verdict.facts.said.calls for value in (call.arguments or {}).values())
        if verdict.diagnosis.cause == FlagName.CALL_ALTERED:
            altered.append(verdict)
        elif verdict.blame is None and verdict.basis == "witness" and any(map(is_hard, written)):
            intact.append(name)
    if altered:
        said = "; ".join(one.flags[FlagName.CALL_ALTERED] for one in altered)
        return setup.failed(FlagName.CALL_ALTERED, said, altered[0])
    if not intact:
        return unchecked("the model wrote none of the values, or the stack does not show its raw output")
    untested = [name for name in probes.VALUES if name not in intact]
    rest = f". The model did not write {' or '.join(untested)}" if untested else ""
    return passed(f"these arrived as written: {', '.join(intact)}{rest}")
