"""A report's answer in a few sentences: whether tool calling works, whose fault it is, and what to do."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Literal, TypeAlias

from toolglass.analysis.reports.findings import Finding, Setup, what_happened
from toolglass.analysis.reports.incidents import shown_time
from toolglass.analysis.reports.merging import merged
from toolglass.analysis.reports.tasks import TOOL_FAILED
from toolglass.analysis.reports.wrong_answers import WRONG_ANSWER, WRONG_AT
from toolglass.util.text import all_of, capitalised, count
from toolglass_adapters import stacks
from toolglass_adapters.model.codes import Blame, FlagName

if TYPE_CHECKING:
    from toolglass.analysis.reports.report import Group, Report

State: TypeAlias = Literal["works", "flawed", "fails", "unknown"]
_MOSTLY = 0.05
_INCIDENTS_NAMED = 4


@dataclass(frozen=True, slots=True)
class Summary:
    """The answer that a report opens with."""

    state: State
    """`works` only with no fault of any kind. `flawed` if calls arrive, but something is amiss."""
    headline: str
    details: list[str]
    fix: str | None
    """The next step that mends or settles the most."""
    not_checked: str | None

    def sentences(self) -> list[str]:
        fix = self.fix and f"What to do: {self.fix}"
        return [one for one in (self.headline, *self.details, fix, self.not_checked) if one]


def _of(part: int, whole: int, noun: str) -> str:
    if part < whole:
        return f"{part:,} of {count(whole, noun)}"
    return all_of(whole, noun)


def _parties(blamed: Counter[Blame]) -> str:
    still_open = blamed.pop(Blame.UNDETERMINED, 0)
    known = (+blamed).most_common()
    if not known:
        return "The traffic does not show whose fault that is."
    if len(known) == 1 and not still_open:
        return f"That is the {known[0][0]}'s fault."
    shares = ", ".join(f"the {blame}'s in {number:,}" for blame, number in known)
    return f"The fault is {shares}" + (f", and not yet known in {still_open:,}." if still_open else ".")


def _whose(findings: Sequence[Finding]) -> str:
    lost = Counter[Blame]()
    for finding in findings:
        lost[finding.blame] += finding.turns_lost
    errors = [stacks.KNOWN_ERRORS.get(finding.cause) for finding in findings if finding.turns_lost]
    if set(+lost) <= {Blame.UNDETERMINED} and all(known and known.is_about_the_context for known in errors):
        return "The model never ran, so it is not at fault."
    return _parties(lost)


def _missed_edits(findings: Sequence[Finding]) -> Iterator[str]:
    missed = Counter[Blame]()
    for finding in findings:
        missed[finding.blame] += finding.count if finding.code == FlagName.EDIT_MISSED else 0
    if total := missed.total():
        yield f"{count(total, 'edit')} missed {'its' if total == 1 else 'their'} text. {_parties(missed)}"


def _where(findings: Sequence[Finding], turns: Mapping[Setup, int]) -> Iterator[str]:
    lost = Counter[Setup]()
    for finding in findings:
        lost[finding.setup] += finding.count if finding.code == WRONG_ANSWER else finding.turns_lost
    if sound := [str(setup) for setup in turns if not lost[setup]]:
        which = f": {sound[0]}" if len(sound) == 1 else ""
        yield f"No turn failed on {len(sound):,} of the {len(turns):,} set-ups{which}."


def _wrong_against_gold(groups: Sequence["Group"]) -> tuple[Counter[str], int]:
    """The served turns that went wrong at each stage, and how many were served."""
    wrong, served = Counter[str](), 0
    for accuracy in filter(None, (group.accuracy for group in groups)):
        for funnel in (accuracy.sieve, accuracy.restraint):
            passed = list(funnel.items())[1:]
            served += passed[0][1]
            for (_, before), (stage, after) in pairwise(passed):
                wrong[stage] += before - after
    return +wrong, served


def _lost_to_the_mcp_server(report: "Report") -> int:
    return sum(group.tasks.endings.get(TOOL_FAILED, 0) for group in report.groups if group.tasks)


def _beyond_the_wire(report: "Report") -> Iterator[str]:
    """What gold, rewards and the tools' results show to be wrong."""
    wrong, served = _wrong_against_gold(report.groups)
    if wrong:
        stage, number = wrong.most_common(1)[0]
        which = "It" if wrong.total() == 1 else "They" if len(wrong) == 1 else f"Of those, {number:,}"
        share = _of(wrong.total(), served, "answered turn")
        yield f"Against gold, what arrived was wrong in {share}. {which} {WRONG_AT[stage]}."
    rates = [group.success for group in report.groups if group.success]
    if failed := sum(rate.n - rate.hits for rate in rates):
        yield f"The task failed in {_of(failed, sum(rate.n for rate in rates), 'episode')} with a reward."
    violations = (group.tasks.policy_violations for group in report.groups if group.tasks)
    if broken := sum(rate.hits for rate in violations if rate):
        yield f"The model broke the policy of {count(broken, 'task')}."
    if lost := _lost_to_the_mcp_server(report):
        yield f"The MCP server hung or stopped in {count(lost, 'task')}, which success leaves out."
    if report.tool_errors:
        yield f"{count(report.tool_errors, 'valid call')} got an error back from the tool."
    yield from _missed_edits(report.findings)


def _turns_with_gold(group: "Group") -> int:
    return group.accuracy.sieve["turns"] + group.accuracy.restraint["turns"] if group.accuracy else 0


def _not_checked(report: "Report") -> str | None:
    groups, open_questions = report.groups, []
    unjudged = sum(group.turns - _turns_with_gold(group) for group in groups if not group.rewarded)
    if unjudged:
        where = "" if unjudged == sum(group.turns for group in groups) else f" on {count(unjudged, 'turn')}"
        open_questions.append(f"whether the calls were the right ones (no gold or rewards{where})")
    unseen, attempts = (
        sum(one.attempts - one.witnessed for one in groups),
        sum(one.attempts for one in groups),
    )
    if unseen:
        where = "" if unseen == attempts else f" on {count(unseen, 'request')}"
        open_questions.append(f"whether the stack changed what the model wrote (no witness{where})")
    if report.tool_errors is None and any(group.calls for group in groups):
        open_questions.append("whether the calls ran (no results came back)")
    return f"Not checked: {'; '.join(open_questions)}." if open_questions else None


def _with_failures(report: "Report", turns: int) -> Summary:
    lost, wrong = report.failed_turns, list(_beyond_the_wire(report))
    fails = lost == turns or not any(
        (rate := group.rates["delivered"]) and rate.hits for group in report.groups
    )
    is_rare = lost < _MOSTLY * turns and not _wrong_against_gold(report.groups)[0]
    how = "does not work" if fails else "mostly works" if is_rare else "works only in part"
    none_came = ", and no other delivered a call" if fails and lost < turns else ""
    findings, ranked = report.findings, merged(report.findings)
    first = next((one for one in ranked if one.turns_lost), ranked[0])
    share = "that turn" if lost == 1 else "those turns"
    cause = what_happened(
        first.worst.cause, share if first.turns_lost == lost else f"{first.turns_lost:,} of them"
    )
    return Summary(
        "fails" if fails else "flawed",
        f"Tool calling {how}: {_of(lost, turns, 'turn')} failed{none_came}.",
        [_whose(findings), capitalised(cause), *_where(findings, report.turns_by_setup), *wrong],
        first.worst.fix,
        None,
    )


def _with_no_failure(report: "Report", turns: int) -> Summary:
    findings, wrong, not_checked = report.findings, list(_beyond_the_wire(report)), _not_checked(report)
    calls, fix = sum(group.calls for group in report.groups), findings[0].fix if findings else None
    size = f"{count(calls, 'call')} in {count(turns, 'turn')}"
    if not (calls or wrong):
        headline = f"No call was made in {count(turns, 'turn')}, so nothing shows that tool calling works."
        return Summary("unknown", headline, [], fix or "Test the stack with `toolglass doctor`.", not_checked)
    if calls and (repaired := [one for one in findings if one.repaired or one.avoided]):
        parties = dict.fromkeys(f"the {one.blame}" for one in repaired if one.blame != Blame.UNDETERMINED)
        whose = f" of {' and '.join(parties)}" if parties else ""
        headline = f"Calls arrive, because Toolglass repaired faults{whose}: {size}."
        return Summary("flawed", headline, wrong, repaired[0].fix, not_checked)
    if wrong:
        blamed = {one.blame for one in findings if one.code == WRONG_ANSWER}
        if _wrong_against_gold(report.groups)[0] and blamed == {Blame.MODEL}:
            wrong.insert(1, "As far as the traffic shows, that is the model's fault.")
        if _wrong_against_gold(report.groups)[0] or any(group.tasks for group in report.groups):
            fix = "See where it goes wrong with `toolglass report --sieve`, or `compare` another model."
        if _lost_to_the_mcp_server(report):
            fix = "Fix the MCP server, or raise `--call-timeout`. The `note` in `v_tasks` names the tool."
        headline = "No recorded turn failed on the way, but not all went well."
        return Summary("flawed", headline, wrong, fix, not_checked)
    if findings or report.gaps:
        detail = f"{capitalised(count(len(merged(findings)), 'finding'))} cost no turn."
        headline = f"No recorded turn failed, with {size}."
        return Summary("flawed", headline, [detail] if findings else [], fix, not_checked)
    return Summary("works", f"Tool calling works. No faults were found in {size}.", [], None, not_checked)


def _as_of_now(found: Summary, report: "Report") -> Summary:
    """It leads with what goes on, and advises nothing about what has ended."""
    going_on = [one for one in report.incidents if one.ended_at is None]
    live = [one for one in report.findings if one.ongoing]
    if going_on:
        first = going_on[0]
        own = (one.fix for one in live if one.cause == first.cause and first.model in (None, one.model))
        details = [*first.details(), *(one.headline for one in going_on[1:_INCIDENTS_NAMED]), found.headline]
        state: State = "fails" if found.state == "fails" else "flawed"
        return replace(found, state=state, headline=first.headline, details=details, fix=next(own, found.fix))
    ended = [one for one in report.findings if not one.ongoing]
    if ended and not any(one.turns_lost for one in live) and not report.ok:
        last = shown_time(max(one.last_seen or "" for one in ended))
        share = _of(report.failed_turns, sum(report.turns_by_setup.values()), "turn")
        headline = f"No turn has failed since {last}. Before that, {share} failed."
        return Summary("flawed", headline, found.details, live[0].fix if live else None, found.not_checked)
    return found if live or not ended else replace(found, fix=None)


def no_such_run(names: list[str]) -> str:
    return f"There is no run named {' or '.join(map(repr, names[:5]))}."


def summary_of(report: "Report") -> Summary:
    if report.findings and not report.groups:
        first = report.findings[0]
        return Summary(
            "fails",
            "No request that offered tools reached a model.",
            [capitalised(first.message)],
            first.fix,
            None,
        )
    if not report.groups:
        if report.unknown_runs and not report.left_out:
            headline = "No exchanges match, so there is nothing to measure."
            return Summary("unknown", f"{no_such_run(report.unknown_runs)} {headline}", [], None, None)
        nothing = "No turn offered tools or has gold" if report.left_out else "No exchanges match"
        return Summary("unknown", f"{nothing}, so there is nothing to measure.", [], None, None)
    turns = sum(report.turns_by_setup.values())
    found = _with_no_failure(report, turns) if report.ok else _with_failures(report, turns)
    found = _as_of_now(found, report)
    more = [*filter(None, [report.tools_left_out]), *report.costs.sentences()]
    return replace(found, details=[*found.details, *more])
