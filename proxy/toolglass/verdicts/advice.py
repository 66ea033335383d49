"""What to do about a fault, beyond its record's own fix: the right parser, a channel, or more evidence."""

import re
from collections.abc import Collection

from toolglass.channels import Trait
from toolglass.util import clock
from toolglass.verdicts.causes import fix_for
from toolglass.verdicts.checks import FLAGS
from toolglass.verdicts.checks.prompt import RENDER_HISTORY, RENDER_SYSTEM
from toolglass.verdicts.context_advice import IN_THE_REQUEST, size_advice
from toolglass.verdicts.diagnosis import Diagnosis
from toolglass.verdicts.experiments import experiments_in
from toolglass.verdicts.facts import Facts
from toolglass.verdicts.outcomes import BAD_CALLS, SEE_LOG
from toolglass_adapters import dialects, harnesses, stacks
from toolglass_adapters.harnesses.base import Harness, Setting
from toolglass_adapters.model.codes import Blame, FlagName, Outcome
from toolglass_adapters.model.observation import WITNESSED
from toolglass_adapters.model.tool_names import flattened

_USUAL_BASE_URL = "http://127.0.0.1:8400"
MODEL_FIX = (
    "Have the harness ask again, and tell the model what was wrong. If it keeps happening, use "
    "a stronger model, or the `constrained` channel, which allows only valid calls."
)
NO_CALL_FIX = "Say in the prompt when to call a tool, or use a model that was trained to call them."
OPEN_OUTCOMES = BAD_CALLS | {Outcome.EMPTY, Outcome.SERVER_PARSE_FAILURE}
"""Those whose blame the model's raw output settles."""


def parser_fix(facts: Facts, dialect_name: str | None, happened: str) -> str | None:
    """The stack's parser for a dialect. `happened` is what it did to the call, as in "lost {}"."""
    stack, dialect = facts.stack, dialects.BY_NAME.get(dialect_name or "")
    parser = stack and dialect and stack.parsers.get(dialect.name)
    if not (stack and dialect and parser and parser.name and stack.parser_flags):
        return None
    step = stack.parser_step.format(stack.parser_flags.format(parser.name))
    fix = f"{stack.title} {happened.format(f'a {dialect.title}-format call')}: {step}."
    return f"{fix} {parser.note}" if parser.note else fix


def _for_all_requests(base_url: str) -> str:
    """Without the labels that belong to one request, or all later traffic would be filed under them."""
    scheme, _, host, *parts = base_url.split("/")
    labels = zip(parts[::2], parts[1::2], strict=False)
    return f"{scheme}//{host}" + "".join(
        f"/{n}/{value}" for n, value in labels if n not in ("case", "episode")
    )


def _workaround(facts: Facts, outcome: Outcome, flags: Collection[str], diagnosis: Diagnosis) -> str | None:
    """The channel that avoids this fault, if the exchange is not already on one that does."""
    blame = diagnosis.blame
    is_about_tools = facts.request.tools or outcome == Outcome.GATED
    is_on_one = facts.has(Trait.DROPS_TOOLS) or facts.exchange.via
    if is_on_one or not (facts.protocol and is_about_tools) or blame == Blame.HARNESS:
        return None
    base, api = _for_all_requests(facts.exchange.base_url or _USUAL_BASE_URL), facts.protocol.base_path
    setting = (facts.harness and facts.harness.settings.get("base_url")) or "`base_url`"

    def channel(name: str) -> str:
        return f"`--channel {name}`" if facts.exchange.wrapped else f"`{base}/channel/{name}{api}`"

    step = "give `toolglass wrap` the option" if facts.exchange.wrapped else f"set {setting} to"
    auto = f"have Toolglass repair it: {step} {channel('auto')}"
    mangled = blame == Blame.STACK and (FlagName.CALL_ALTERED in flags or FlagName.CALL_DROPPED in flags)
    unseen = FlagName.TOOLS_DROPPED in flags
    if outcome == Outcome.TEXT_CALL and not (unseen or mangled) and facts.request.choice != "none":
        only = f"{channel('rescue')} only restores such calls."
        return None if facts.has(Trait.RESTORES) else f"{auto}. {only}"
    swallowed = FlagName.OUTPUT_SWALLOWED in flags and outcome != Outcome.TRUNCATED
    lost = blame != Blame.MODEL and (swallowed or outcome in (Outcome.GATED, Outcome.SERVER_PARSE_FAILURE))
    if lost or unseen or mangled:
        return f"{auto}. {channel('text')} always offers the tools as text."
    is_cut_by_ollama = (
        facts.stack
        and facts.stack.own_chat
        and not facts.sent.context_size
        and _is_too_long(diagnosis, facts)
    )
    is_flattened = outcome == Outcome.UNKNOWN_TOOL and _is_about_namespaces(diagnosis, facts)
    is_repairable = any(FLAGS[name].auto_repairs for name in flags if name in FLAGS) and blame != Blame.MODEL
    return (
        f"{auto}."
        if is_cut_by_ollama or is_flattened or is_repairable or diagnosis.remedy == RENDER_SYSTEM
        else None
    )


def with_repro(fix: str, exchange_id: str) -> str:
    """A fix that says to report the fault, with the command for that."""
    command = f"`toolglass repro {exchange_id[-clock.SHORT_ID :] or 'ID'}` writes the bug report."
    return f"{fix} {command}" if re.search(r"(?i)\breport (?:it|this)\b", fix) else fix


def _way_to_settle(facts: Facts) -> str:
    explain = f"`toolglass explain {facts.exchange.id[-clock.SHORT_ID :] or 'ID'}`"
    signed = (
        one
        for one in stacks.STACKS
        if one.recognise(facts.exchange.response_headers, facts.reply) is not None
    )
    if way := next((one.way_to_see for one in (facts.stack, *signed) if one and one.way_to_see), None):
        return f"To learn whose fault it is, {way}."
    was_witnessed = any(one.kind in WITNESSED for one in facts.exchange.observations)
    is_off = not (was_witnessed or facts.exchange.has_witness)
    can_witness = is_off and facts.sent.n == 1 and (facts.stack is None or facts.stack.taps)
    where = "" if facts.stack else " on Ollama, llama.cpp, vLLM or SGLang"
    ways = [
        *[explain] * (not facts.sent.is_partial and not experiments_in(facts)),
        *[f"`serve --witness`{where} from now on"] * bool(can_witness),
    ]
    return f"To learn whose fault it is, run {', or '.join(ways)}." if ways else ""


def _is_about_namespaces(diagnosis: Diagnosis, facts: Facts) -> bool:
    members = flattened(facts.request.tools).keys() | {
        key for key, one in facts.request.tools.items() if one.namespace
    }
    is_flattened = any(one.fault == Outcome.UNKNOWN_TOOL and one.name in members for one in facts.calls)
    is_skipped = diagnosis.cause in (FlagName.TOOLS_SKIPPED, "generic:only_functions")
    return bool(members) and diagnosis.blame == Blame.STACK and (is_flattened or is_skipped)


def _to_set(harness: Harness | None, setting: Setting) -> str | None:
    return (
        f"In {harness.title}, set {harness.settings[setting]}."
        if harness and setting in harness.settings
        else None
    )


def fix_for_a_side_fault(
    stack: stacks.Stack | None, flag: str, harness: str | None, channel: str, party: Blame | None = None
) -> str | None:
    """For a flag that is a finding of its own, or a fault that was avoided, where no verdict has the fix."""
    if party:
        return FLAGS[flag].fix_by_party[party]
    known = harnesses.BY_NAME.get(harness or "")
    setting = _to_set(known, "namespaces") if flag == FlagName.TOOLS_SKIPPED else None
    is_offered = flag in FLAGS and FLAGS[flag].auto_repairs and channel != "auto"
    auto = "Or have Toolglass repair it, with `--channel auto`." if is_offered else None
    return " ".join(filter(None, (fix_for(stack, flag), setting, auto))) or None


def _is_too_long(diagnosis: Diagnosis, facts: Facts) -> bool:
    if known := facts.known_error:
        return diagnosis.cause == known.name and known.is_about_the_context
    return diagnosis.cause == FlagName.PROMPT_TRUNCATED and diagnosis.remedy not in (
        RENDER_HISTORY,
        RENDER_SYSTEM,
    )


def _may_be_cut(facts: Facts) -> bool:
    ends_early = re.search(r"unexpected end of|unexpected EOF|missing closing quote", facts.error or "")
    return bool(ends_early and facts.sent.max_tokens and facts.said is None)


def _in_the_harness(diagnosis: Diagnosis, facts: Facts, outcome: Outcome) -> str | None:
    """The harness's own name for the setting that a fix speaks of."""
    settings, title = (facts.harness.settings, facts.harness.title) if facts.harness else ({}, "")
    if _is_too_long(diagnosis, facts):
        return settings.get("context") and f"In {title}, set {settings['context']} to the same size."
    if _is_about_namespaces(diagnosis, facts):
        return _to_set(facts.harness, "namespaces")
    if diagnosis.cause == "ollama:web_search":
        return _to_set(facts.harness, "web_search")
    is_cut = diagnosis.cause in (Outcome.TRUNCATED, FlagName.LENGTH_MASKED) or outcome == Outcome.TRUNCATED
    found = settings.get("max_tokens") if is_cut and not facts.runs_on else None
    found = settings.get("timeout") if outcome == Outcome.CLIENT_ABORT else found
    return found and f"In {title}, that is {found}."


def with_advice(diagnosis: Diagnosis, facts: Facts, outcome: Outcome, flags: Collection[str]) -> Diagnosis:
    """The diagnosis with a fix: what to change, or else the command that would settle it."""
    if diagnosis.cause is None:
        return diagnosis
    if facts.exchange.reconstructed:
        usual = MODEL_FIX if diagnosis.blame == Blame.MODEL else "Record the agent through `serve --witness`."
        return diagnosis._replace(remedy=diagnosis.remedy or usual)
    remedy = diagnosis.remedy
    is_open = outcome in OPEN_OUTCOMES and not facts.exchange.repaired
    if diagnosis.blame == Blame.UNDETERMINED and (is_open or not remedy) and not facts.said:
        remedy = " ".join(filter(None, (_way_to_settle(facts), remedy)))
    elif not remedy and diagnosis.blame == Blame.MODEL:
        remedy = MODEL_FIX
    remedy = remedy or fix_for(facts.stack, outcome) or SEE_LOG
    if _is_too_long(diagnosis, facts):
        remedy = f"{size_advice(facts)} {IN_THE_REQUEST if facts.sent.context_size else remedy}".strip()
    elif outcome == Outcome.SERVER_PARSE_FAILURE and _may_be_cut(facts):
        limit = f"The request's limit of {facts.sent.max_tokens} tokens may have cut the call off"
        remedy = f"{limit}: try a larger `max_tokens`. {remedy}"
    remedy = " ".join(filter(None, (remedy, _in_the_harness(diagnosis, facts, outcome))))
    remedy = with_repro(remedy, facts.exchange.id)
    return diagnosis._replace(remedy=remedy, workaround=_workaround(facts, outcome, flags, diagnosis))
