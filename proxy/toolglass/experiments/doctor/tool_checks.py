"""Checks the user's own tools: whether the stack takes each, what it costs, and whether they all fit."""

from collections.abc import Awaitable, Callable, Sequence

from toolglass.experiments.client.workers import Workers
from toolglass.experiments.doctor import probes
from toolglass.experiments.doctor.main_checks import what_came
from toolglass.experiments.doctor.results import DoctorResult, ToolAccount, ToolFault, ToolList
from toolglass.experiments.doctor.setup import SetupUnderTest
from toolglass.experiments.doctor.tool_prompts import check_prompt, named, parts_in
from toolglass.experiments.doctor.tool_values import check_values
from toolglass.experiments.variants.fewest import fewest
from toolglass.repair.prompts import fits
from toolglass.verdicts import Verdict, prompt_size
from toolglass.verdicts.context_advice import advice_for
from toolglass.verdicts.outcomes import FINISHED
from toolglass.verdicts.prompt_parts import ToolPart
from toolglass.verdicts.schemas import first_flaw, is_sound
from toolglass.witness.leaving_out import changed
from toolglass_adapters.model.codes import Blame, FlagName, Outcome
from toolglass_adapters.protocols import CHAT
from toolglass_adapters.protocols.chat.writing import function_spec
from toolglass_adapters.wire.jsonio import JsonObject, as_object

_BESIDE = function_spec("toolglass_probe", "Do nothing", note={"type": "string"})
"""A tool's cost is what it adds to a list that has this one, so it leaves out the list's own preamble."""
INVALID_SCHEMA = "invalid_schema"
_FEWER = "Or offer fewer tools."


async def _offer(setup: SetupUnderTest, tools: Sequence[JsonObject], channel: str = "native") -> Verdict:
    return await setup.ask(probes.NO_CALL, channel, tools=list(tools), max_tokens=1)


def _has_run(verdict: Verdict) -> bool:
    """A parser may choke on the one token."""
    return verdict.outcome in FINISHED or verdict.outcome == Outcome.SERVER_PARSE_FAILURE


def _is_too_long(verdict: Verdict) -> bool:
    known = verdict.facts.known_error
    return verdict.facts.status == 413 or bool(known and known.is_about_the_context)


def _counted(setup: SetupUnderTest, verdict: Verdict) -> int | None:
    """The size of its prompt, unless the stack may have cut that."""
    tokens, context = verdict.facts.reply.prompt_tokens, setup.context_size
    return (
        None if not tokens or (context and prompt_size.context_near(tokens, context) == context) else tokens
    )


async def _parts_at_fault(
    setup: SetupUnderTest, spec: JsonObject, name: str, is_fine: Callable[[JsonObject], Awaitable[bool]]
) -> list[ToolPart]:
    """The fewest without which the tool is fine. There are none if the fault is not in its schema."""
    body = setup.body(probes.NO_CALL, tools=[spec])

    async def is_fine_without(parts: list[ToolPart]) -> bool:
        return bool(parts) and await is_fine(changed(body, parts)["tools"][0])

    parts = [part for part in parts_in(body, name) if part.keyword != "description"]
    for spared in (("type", "parameter"), ("parameter",), ()):  # the narrowest cause is the best to name
        if await is_fine_without(suspects := [part for part in parts if part.keyword not in spared]):
            return await fewest(suspects, is_fine_without)
    return []


async def _is_valid(spec: JsonObject) -> bool:
    return is_sound(as_object(spec["function"].get("parameters")))


def _flaw_in(spec: JsonObject) -> str:
    schema = as_object(spec["function"].get("parameters"))
    return first_flaw(schema) or "a reference leads nowhere, or a pattern cannot be compiled"


async def _flaws(setup: SetupUnderTest, spec: JsonObject, name: str) -> list[ToolFault]:
    """Of a schema that the stack takes, though it is no valid one."""
    parts, fix = await _parts_at_fault(setup, spec, name, _is_valid), f"Correct the schema: {_flaw_in(spec)}."
    evidence = "its schema is not valid" + (
        f", because of {' and '.join(map(named, parts))}" if parts else ""
    )
    places: list[tuple[str | None, str | None]] = [(part.keyword, part.place or None) for part in parts]
    return [
        ToolFault(INVALID_SCHEMA, name, *place, evidence, fix, False, Blame.HARNESS)
        for place in places or [(None, None)]
    ]


async def _refusal(setup: SetupUnderTest, spec: JsonObject, name: str, refused: Verdict) -> list[ToolFault]:
    async def is_taken(other: JsonObject) -> bool:
        return _has_run(await _offer(setup, [other]))

    flaw = None if await _is_valid(spec) else _flaw_in(spec)
    blame, came, example = (
        Blame.HARNESS if flaw else Blame.STACK,
        what_came(refused),
        refused.facts.exchange.id,
    )
    parts = await _parts_at_fault(setup, spec, name, is_taken)
    is_repaired = _has_run(await _offer(setup, [spec], "auto"))
    fix = f"Correct the schema: {flaw}." if flaw else "Use the channel `auto`." if is_repaired else None
    if not parts:
        evidence = f"the stack refuses it, also with an empty schema. {came}"
        fix = fix or "Change its name or its description."
        return [ToolFault(Outcome.REJECTED, name, None, None, evidence, fix, is_repaired, blame, example)]
    return [
        ToolFault(
            Outcome.REJECTED,
            name,
            part.keyword,
            part.place or None,
            f"the stack refuses it, and takes it without {' and '.join(map(named, parts))}. {came}",
            fix or "Leave that out of the schema, or write it in another way.",
            is_repaired,
            blame,
            example,
        )
        for part in parts
    ]


async def _check_tool(
    setup: SetupUnderTest, spec: JsonObject, account: ToolAccount, base: int | None
) -> None:
    offered = await _offer(setup, [_BESIDE, spec])
    if _is_too_long(offered):
        account.unchecked.append("anything more, as it does not fit the context even by itself")
        return
    account.accepted = _has_run(offered)
    if not account.accepted:
        account.faults += await _refusal(setup, spec, account.name, offered)
        return
    if base and (tokens := _counted(setup, offered)) and tokens > base:
        account.tokens, account.is_estimate = tokens - base, False
    if not await _is_valid(spec):
        account.faults += await _flaws(setup, spec, account.name)
    await check_prompt(setup, spec, account)
    await check_values(setup, spec, account)


async def _overflow(setup: SetupUnderTest, found: ToolList) -> ToolFault:
    """Only a stack that takes a context size with a request lets `auto` ask for a larger one."""
    largest = (await setup.stack.model_info(setup.target.model)).largest_context
    most = min(setup.session.settings.max_context, largest or setup.session.settings.max_context)
    is_repaired = setup.stack.stack.own_chat is not None and fits(found.tokens, None, most)
    context = f"a context of {setup.context_size:,}" if setup.context_size else "the context"
    evidence = f"{'about ' * found.is_estimate}{found.tokens:,} tokens leave no room for a reply in {context}"
    fix = f"{advice_for(found.tokens)} {_FEWER}"
    return ToolFault(FlagName.PROMPT_TRUNCATED, None, None, None, evidence, fix, is_repaired)


async def _check_list(setup: SetupUnderTest, taken: Sequence[JsonObject], found: ToolList) -> None:
    """A list that is far too long is not sent, since a stack would take long to read it."""
    context = setup.context_size
    if taken and not (context and found.tokens > context * 1.1):
        offered = await _offer(setup, taken)
        if _is_too_long(offered):
            found.fits = False
        elif not _has_run(offered):
            evidence = (
                f"the stack takes each of {len(taken)} tools, but not all together. {what_came(offered)}"
            )
            is_repaired = _has_run(await _offer(setup, taken, "auto"))
            fix, example = "Offer fewer tools.", offered.facts.exchange.id
            found.faults.append(
                ToolFault(Outcome.REJECTED, None, None, None, evidence, fix, is_repaired, example_id=example)
            )
        elif (tokens := _counted(setup, offered)) and tokens > found.tokens * 0.8:
            found.tokens, found.is_estimate = tokens, False
    if context and found.fits is None:
        found.fits = fits(found.tokens, None, context)
    if found.fits is False:
        found.faults.append(await _overflow(setup, found))


def _conclude(result: DoctorResult) -> None:
    """A lost or invalid keyword makes calls worse. Any other fault keeps one from arriving intact."""
    faults = result.tool_faults
    if any(fault.code not in (FlagName.SCHEMA_STRIPPED, INVALID_SCHEMA) for fault in faults):
        result.works = False
    if result.channel in ("native", "rescue") and any(fault.auto_repairs for fault in faults):
        result.channel = "auto"


async def check_tools(
    setup: SetupUnderTest,
    specs: Sequence[JsonObject],
    blocked: str | None,
    result: DoctorResult,
    workers: Workers,
) -> None:
    """`blocked` says why no tool can be checked on this set-up, if that is so."""
    request = CHAT.read_request(setup.body(probes.NO_CALL, tools=list(specs)))
    base = None if blocked else _counted(setup, await _offer(setup, [_BESIDE]))
    for spec, tool in zip(specs, request.tools.values(), strict=True):
        if workers.stopping:
            return
        result.tools.append(account := ToolAccount(tool.name, prompt_size.tool_about(tool)))
        if blocked:
            account.unchecked.append(f"anything, as {blocked}")
        else:
            await _check_tool(setup, spec, account, base)
        workers.advance()
    around = base or prompt_size.messages_at_most(request.messages)
    result.tool_list = ToolList(around + sum(one.tokens for one in result.tools))
    taken = [spec for spec, one in zip(specs, result.tools, strict=True) if one.accepted]
    await _check_list(setup, taken if len(taken) == len(specs) else [], result.tool_list)
    _conclude(result)
