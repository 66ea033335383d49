"""Flags for what became of a valid call."""

from toolglass.verdicts.facts import Facts
from toolglass.verdicts.records import Flag
from toolglass_adapters.model.codes import Blame, FlagName, Outcome


def edit_missed(facts: Facts, _outcome: Outcome) -> str | None:
    return str(facts.missed_edit) if facts.missed_edit else None


def _who_missed(facts: Facts, _outcome: Outcome) -> tuple[Blame, str | None] | None:
    return (facts.missed_edit.blame, None) if facts.missed_edit else None


def exited_with(status: int) -> str:
    return f"it exited with status {status} instead"


def calls_unanswered(facts: Facts, _outcome: Outcome) -> str | None:
    return exited_with(status) if (status := facts.exchange.exit_status) else None


RECORDS = (
    Flag(
        name=FlagName.EDIT_MISSED,
        meaning="A tool could not find the text that a call of the turn before quotes.",
        check=edit_missed,
        blame=Blame.UNDETERMINED,
        severity=64,
        explains="never",
        own_finding=True,
        reason="an edit of the turn before missed its text",
        finding="an edit had missed its text in {share}",
        fix="`toolglass show` marks how the text differs from what the model was shown.",
        needs_wire=False,
        attribute=_who_missed,
        fix_by_party={
            Blame.MODEL: "Tell the model to read a file just before it edits it, and to quote only a few "
            "lines. If it keeps happening, use a stronger model.",
            Blame.HARNESS: "Have the harness show the whole file, and raise its limit on a tool's output if "
            "need be. If it adds line numbers, its edit tool should accept them.",
            Blame.STACK: "Fix the server's fault in the turn before, which has a finding of its own, or "
            "have Toolglass repair it, with `--channel auto`.",
            Blame.UNDETERMINED: "Compare the file with the text that `toolglass show` marks. If only the "
            "call differs, `--witness` shows whether the model wrote it so.",
        },
    ),
    Flag(
        name=FlagName.CALLS_UNANSWERED,
        meaning="The harness got valid calls and answered none: it failed, or sent the same request again.",
        check=calls_unanswered,
        blame=Blame.HARNESS,
        severity=45,
        own_finding=True,
        reason="valid calls reached the harness, and no result came back",
        finding="valid calls reached the harness, and no result came back, in {share}",
        fix="Read the harness's log: it may have failed on the reply, refused to run the tool, or reached a "
        "limit of its own. If it could not read the reply, upgrade it.",
    ),
)
