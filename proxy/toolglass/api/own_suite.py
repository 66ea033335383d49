"""The cases that `generate` writes for a user: for their tools, or from traffic that they accept."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import chain

from toolglass.api.connect import existing, migrated
from toolglass.api.sending import send
from toolglass.api.triples import messages_of
from toolglass.config.settings import Settings
from toolglass.errors import ToolglassError
from toolglass.experiments.client.targets import targets_of
from toolglass.experiments.own_tools.rewording import MODEL_WRITTEN, can_be_reworded, reword
from toolglass.store.query.accepted import accepted_turns
from toolglass.store.query.exchanges import in_batches
from toolglass.util import defaults
from toolglass.util.monitor import Monitor
from toolglass.util.text import count
from toolglass.verdicts.facts import facts_of
from toolglass_adapters.formats.gold import Case, Gold, GoldCall
from toolglass_adapters.model.as_functions import function_call, function_tools
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.protocols.chat.writing import write_tool
from toolglass_adapters.wire.jsonio import dumps


def reworded(
    cases: Sequence[Case], settings: Settings, upstream: str | None, model: str, seed: int, monitor: Monitor
) -> None:
    settings, [target] = targets_of(settings, [upstream] if upstream else [], [model], ["native"])
    chosen = list(filter(can_be_reworded, cases))
    with migrated(settings) as database:
        work = partial(reword, chosen, target, seed)
        if send(settings, database, work, monitor, "Rewording", len(chosen), defaults.CONCURRENCY).stopping:
            raise KeyboardInterrupt
    done = sum(case.tags["wording"] == MODEL_WRITTEN for case in chosen)
    monitor.note(
        f"{model} reworded {done:,} of the {count(len(chosen), 'request')} for a call. Those have the tag "
        f"wording={MODEL_WRITTEN}: read them, since only their values were checked."
    )


def _case_of(exchange: Exchange) -> Case | None:
    """None if its request is not whole by itself, or a call has no arguments to compare."""
    facts = facts_of(exchange)
    request, tools = facts.request, function_tools(facts.request.tools)
    made = [function_call(call, request.tools) for call in facts.delivered.calls_to_run]
    if request.is_partial or not request.messages or not all(call.name in tools for call in made):
        return None
    calls = [
        GoldCall(call.name, {key: [value] for key, value in (call.arguments or {}).items()}) for call in made
    ]
    gold = Gold(calls, list(map(write_tool, tools.values())), reply="" if calls else facts.answer)
    tags = {
        "category": "call" if calls else "no_call",
        "wording": "recorded",
        "labelled_by": request.model or "",
    }
    return Case(exchange.id, messages_of(exchange), gold, tags)


def accepted_cases(settings: Settings, named: Sequence[str], monitor: Monitor) -> list[Case]:
    """Each turn becomes a case, whose gold is what the harness got."""
    with existing(settings) as database:
        ids, left_out = accepted_turns(database, named)
        by_request: dict[bytes, list[Case]] = {}
        for exchange in chain.from_iterable(in_batches(database, ids)):
            if case := _case_of(exchange):
                by_request.setdefault(dumps([case.messages, case.gold.tools]), []).append(case)
            else:
                left_out["cannot be sent by themselves"] += 1
    cases, repeats = [], Counter[str]()
    for first, *others in by_request.values():
        if all(one.gold.calls == first.gold.calls for one in others):
            cases.append(first)
            repeats["repeat another"] += len(others)
        else:
            repeats["answer one request in different ways"] += 1 + len(others)
    reasons = "; ".join(f"{number:,} that {why}" for why, number in (left_out + repeats).items())
    if not cases:
        raise ToolglassError(f"no turn could become a case: there are {reasons}")
    if reasons:
        monitor.note(f"These turns are left out: {reasons}.")
    return cases
