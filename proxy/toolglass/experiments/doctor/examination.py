"""Runs the checks in order, and finds the channel to use."""

from collections.abc import Awaitable, Callable, Sequence

from toolglass.experiments.client.session import Session, UpstreamError
from toolglass.experiments.client.targets import Target, served_elsewhere
from toolglass.experiments.client.workers import Workers
from toolglass.experiments.doctor import main_checks, probes, prompt_checks, reply_checks
from toolglass.experiments.doctor.advice import choose_channel
from toolglass.experiments.doctor.results import CHECKS, DoctorCheck, DoctorResult, unchecked
from toolglass.experiments.doctor.setup import SetupUnderTest
from toolglass.experiments.doctor.tool_checks import check_tools
from toolglass_adapters import stacks
from toolglass_adapters.wire.jsonio import JsonObject

_RUN: dict[str, Callable[[SetupUnderTest], Awaitable[DoctorCheck]]] = {
    "accepted": main_checks.accepted,
    "prompt": main_checks.prompt,
    "parser": main_checks.parser,
    "model": main_checks.model,
    "schema": prompt_checks.schema,
    "history": prompt_checks.history,
    "tool_choice": reply_checks.tool_choice,
    "parallel": reply_checks.parallel,
    "streaming": reply_checks.streaming,
    "cut_off": reply_checks.cut_off,
    "overflow": prompt_checks.overflow,
    "values": reply_checks.values,
}
_BLOCKING = {"accepted": "the stack refuses tools", "prompt": "the model never sees the tools"}
_NEEDS_NO_TOOLS = ("overflow",)
STEPS = len(CHECKS) + 1


async def _run_checks(
    setup: SetupUnderTest, tools: Sequence[JsonObject], result: DoctorResult, workers: Workers
) -> None:
    blocked = None
    for name, check in _RUN.items():
        if workers.stopping:
            return
        result.checks[name] = (
            unchecked(blocked) if blocked and name not in _NEEDS_NO_TOOLS else await check(setup)
        )
        if result.checks[name].status == "failed" and name in _BLOCKING:
            blocked = _BLOCKING[name]
        if name == "accepted":
            if blocked:  # a refused request does not load the model, and only a loaded one has a context
                await setup.tokens(probes.NO_CALL, tools=None)
            stack, model = setup.stack, setup.target.model
            setup.context_size = await stack.context_size(model) or (await stack.models()).get(model)
        workers.advance()
    await choose_channel(setup, result, workers)
    if tools:
        await check_tools(setup, tools, blocked, result, workers)


async def _examine(
    setup: SetupUnderTest, tools: Sequence[JsonObject], result: DoctorResult, workers: Workers
) -> None:
    try:
        await _run_checks(setup, tools, result, workers)
    except UpstreamError as error:
        result.error = str(error)
    finally:
        workers.advance(STEPS - len(result.checks) + len(tools) - len(result.tools))
        result.checks = {name: result.checks.get(name) or unchecked("it was not reached") for name in CHECKS}
        result.stack, result.stack_version = setup.identity
        result.context_size = setup.context_size


async def examine_all(
    targets: Sequence[Target],
    max_tokens: int,
    tools: Sequence[JsonObject],
    results: list[DoctorResult],
    session: Session,
    workers: Workers,
) -> None:
    """Checks each target in turn.

    `results` grows as the work goes, so that what is finished outlives an interruption.
    """
    for target in targets:
        if workers.stopping:
            return
        stack = await session.stack_at(target.upstream)
        listed, several = await stack.models(), len({one.upstream for one in targets}) > 1
        if several and served_elsewhere(target.model, listed, [one.model for one in targets]):
            workers.advance(STEPS + len(tools))
            continue
        results.append(result := DoctorResult(target.upstream, target.model))
        await _examine(SetupUnderTest(session, stack, target, max_tokens), tools, result, workers)
        if len(listed) == 1 and stacks.untagged(target.model) not in listed and not result.error:
            result.notes.append(
                f"The server lists only {next(iter(listed))}, which may be the model that answered."
            )
