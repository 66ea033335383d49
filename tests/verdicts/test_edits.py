"""An edit that misses its text: finding it in any tool, and whose fault it is."""

import json
import random
from dataclasses import replace

import pytest

import toolglass
from tests.support import wire
from tests.support.running import cli, record, report, sql
from tests.support.stack import tagged
from toolglass.api.connect import migrated
from toolglass.config.sections import Privacy, RecordPolicy
from toolglass.config.settings import Settings
from toolglass.recorder import pipeline
from toolglass.verdicts import classify
from toolglass.verdicts.edits.missed import may_be_altered
from toolglass.verdicts.edits.nearest import nearest_in
from toolglass_adapters.model.observation import Observation

FILE = (
    'def total(rows):\n    amount = 0\n    for row in rows:\n        amount += row.price\n    print("done")\n'
)
NUMBERED = "".join(f"{number:6}\t{line}\n" for number, line in enumerate(FILE.splitlines(), 1))
RIGHT, WRONG = "amount += row.price", "amount += row.prize"
NOT_FOUND = (
    "Could not find the exact text in ledger.py. The old text must match exactly "
    "including all whitespace and newlines."
)
TEXT = {"type": "string"}
TOOLS = [wire.tool(name) for name in ("read", "write", "bash", "change")] + [wire.tool("edit", old=TEXT)]


def step(name, answer, **arguments):
    return name, arguments, answer


def read(shown=FILE, path="ledger.py", **more):
    return step("read", shown, path=path, **more)


def edit(old, answer=NOT_FOUND, new="amount += row.cost"):
    return step("edit", answer, path="ledger.py", old=old, new=new)


def bash(command, answer=""):
    return step("bash", answer, command=command)


def made(number, name, arguments):
    return wire.assistant(None, wire.call(name, json.dumps(arguments), f"call_{number}"))


def history(steps):
    messages = [wire.user("Use the cost in the total.")]
    for number, (name, arguments, answer) in enumerate(steps):
        messages += [made(number, name, arguments), wire.result(answer, f"call_{number}")]
    return messages


def turn(steps, reply=None, **fields):
    asked = wire.request(*history(steps), tools=TOOLS)
    return wire.exchange(asked, wire.completion(reply or wire.assistant("Sorry."), usage=None), **fields)


def episode(*steps, wrote=None, prompt=None):
    """The turn that made the last call, and the one that brings its result."""
    name, arguments, _ = steps[-1]
    first = turn(steps[:-1], made(len(steps) - 1, name, arguments))
    if wrote is not None:
        first.observations.append(
            Observation("generation", 0, text=tagged(name, **arguments | {"old": wrote}))
        )
    if prompt is not None:
        first.observations.append(Observation("prompt", 0, text=prompt))
    return first, turn(steps)


def stored(db):
    [row] = sql(
        db,
        "SELECT e.blame, f.blame AS party, detail FROM v_flags f JOIN v_exchanges e ON id = "
        "exchange_id WHERE flag = 'edit_missed'",
    )
    assert row["blame"] == row["party"]
    return row["party"], row["detail"]


@pytest.mark.parametrize(
    ("steps", "party", "because"),
    [
        ([read(), edit(WRONG)], "model", "miscopied the text"),
        ([read("# The cache is cleared on exit\n" + FILE), edit(WRONG)], "model", "miscopied the text"),
        ([read('print("... (truncated)")\n' + FILE), edit("class Cart:")], "model", "like none"),
        ([read(), step("change", NOT_FOUND, old=WRONG, new="")], "model", "miscopied the text"),
        ([read(NUMBERED), edit("rows:\n\tamount += row.price")], "model", "miscopied the white space"),
        (
            [read(), edit(RIGHT, "Successfully replaced 1 block(s) in ledger.py."), edit(RIGHT)],
            "model",
            "had replaced",
        ),
        ([read(), bash("sed -i s/price/worth/ ledger.py"), edit(RIGHT)], "model", "had rewritten"),
        (
            [read(), step("write", "ok", path="ledger.py", content="pass\n"), edit(RIGHT)],
            "model",
            "had rewritten",
        ),
        ([read(), bash("make format"), read("pass\n"), edit(RIGHT)], "model", "read the file again"),
        ([read(NUMBERED), edit("2:     amount = 0\n3:     for row in rows:")], "model", "miscopied the text"),
        ([edit(RIGHT)], "model", "never read the file"),
        ([bash("ls", "ledger.py\nmain.py"), edit(RIGHT)], "model", "never read the file"),
        (
            [read("import os\n\n[9 more lines in file. Use offset=2 to continue.]", limit=1), edit(RIGHT)],
            "model",
            "that part",
        ),
        ([read("import os\n"), read(path="other.py"), edit(RIGHT)], "model", "elsewhere"),
        ([bash("cat -n ledger.py", NUMBERED), edit("     2\t    amount = 0")], "model", "its own command"),
        ([read(NUMBERED), edit("2\t    amount = 0\n3\t    for row in rows:")], "harness", "line numbers"),
        (
            [read("import os\n\n[Showing lines 1-2000 of 2161. Use offset=2001 to continue.]"), edit(RIGHT)],
            "harness",
            "shortened",
        ),
        ([read("[Old tool result content cleared]"), edit(RIGHT)], "harness", "shortened"),
        (
            [
                read("a = [1, 2... (line truncated to 2000 chars)"),
                edit("2... (line truncated to 2000 chars)"),
            ],
            "harness",
            "its note",
        ),
        ([read(), edit('print(\\"done\\")')], "undetermined", "witness did not see"),
        (
            [read(FILE.replace("\n", "\r\n")), edit("amount = 0\n    for")],
            "undetermined",
            "witness did not see",
        ),
        ([read(), bash("make format"), edit(RIGHT)], "undetermined", "may have changed"),
        ([read(), edit("amount += row\ufffdprice")], "undetermined", "witness did not see"),
        ([read(), edit(RIGHT)], "undetermined", "copied what it saw"),
        ([read(FILE + "... [900 lines truncated] ..."), edit(WRONG)], "undetermined", "or guessed"),
    ],
)
def test_the_history_shows_the_party(steps, party, because):
    verdict = classify(turn(steps))
    assert (verdict.blame, verdict.diagnosis.cause) == (party, None)
    assert because in verdict.flags["edit_missed"]
    assert verdict.fix


PATCH = (
    f"*** Begin Patch\n*** Update File: ledger.py\n@@\n     for row in rows:\n-        "
    f"{WRONG}\n+        pass\n*** End Patch"
)
DIFF = f"--- a/ledger.py\n+++ b/ledger.py\n@@ -4 +4 @@\n-        {WRONG}\n+        pass\n"


@pytest.mark.parametrize(
    ("arguments", "answer"),
    [
        (
            {"filePath": "/w/ledger.py", "oldString": WRONG, "newString": ""},
            "Could not find oldString in the file. It must match exactly, including whitespace, "
            "indentation, and line endings.",
        ),
        (
            {"file_path": "ledger.py", "new_string": "x", "old_string": WRONG},
            "<tool_use_error>String to replace not found in file.\nString: x</tool_use_error>",
        ),
        (
            {
                "path": "ledger.py",
                "edits": [{"oldText": "amount = 0", "newText": "x"}, {"oldText": WRONG, "newText": "y"}],
            },
            "Could not find edits[1] in ledger.py. The oldText must match exactly including all "
            "whitespace and newlines.",
        ),
        (
            {"command": "str_replace", "path": "ledger.py", "old_str": WRONG, "new_str": "x"},
            f"No replacement was performed, old_str `{WRONG}` did not appear verbatim in ledger.py.",
        ),
        (
            {"file": "ledger.py", "text_to_replace": WRONG, "replacement": "x"},
            "Failed to edit, could not find the string to replace.",
        ),
        ({"file": "ledger.py", "a": "amount += row.count * 2", "b": WRONG}, '{"error": "no match"}'),
        (
            {"command": ["apply_patch", PATCH]},
            "apply_patch verification failed: Failed to find expected lines in /w/ledger.py:\n",
        ),
        ({"diff": DIFF}, "error: patch failed: ledger.py:4\nerror: ledger.py: patch does not apply"),
        (
            {"path": "ledger.py", "diff": f"<<<<<<< SEARCH\n{WRONG}\n=======\npass\n>>>>>>> REPLACE"},
            "The SEARCH block does not match anything in the file.",
        ),
    ],
)
def test_any_tool_that_quotes_text_is_known_by_its_shape(arguments, answer):
    missed = classify(turn([read(), ("change", arguments, answer)])).facts.missed_edit
    assert (missed.blame, WRONG in missed.quote, RIGHT in missed.nearest) == ("model", True, True)


@pytest.mark.parametrize(
    "last",
    [
        edit(RIGHT, "Successfully replaced 1 block(s) in ledger.py."),
        edit(RIGHT, 'The file ledger.py has been updated. Now:\n raise KeyError("row not found")'),
        edit(RIGHT, "File ledger.py not found"),
        edit(RIGHT, "Could not edit file: ledger.py. Error code: ENOENT."),
        edit(RIGHT, "Found 2 occurrences of the text in ledger.py. The text must be unique."),
        step("change", "No matches found", path="ledger.py", pattern=WRONG, include="*.py"),
        bash("grep prize ledger.py", "Error: no match"),
        bash(
            f"apply_patch <<EOF\n{PATCH}\nEOF\nmake",
            "Exit code: 2\nSuccess. Updated ledger.py\nmake: cc not found",
        ),
    ],
)
def test_other_results_are_no_missed_edit(last):
    assert classify(turn([read(), last])).flags == {}


@pytest.mark.parametrize(
    ("arrived", "wrote", "party"),
    [
        ('print(\\"done\\")', 'print("done")', "stack"),
        ('print(\\"done\\")', 'print(\\"done\\")', "model"),
        (WRONG, RIGHT, "stack"),
        (WRONG, f" {WRONG}", "model"),
    ],
)
def test_the_witness_of_the_turn_before_settles_it(db, arrived, wrote, party):
    record(db, episode(read(), edit(arrived), wrote=wrote))
    assert stored(db)[0] == party
    assert cli("db", "reclassify", "--db", db).status == 0
    assert stored(db)[0] == party


def test_a_replay_that_comes_after_the_result_changes_the_party(db):
    first, then = episode(read(), edit(WRONG), wrote=RIGHT)
    record(db, [replace(first, observations=[]), then])
    assert stored(db)[0] == "model"
    with migrated(Settings(db=str(db))) as database:
        pipeline.write(database, list(pipeline.prepared([replace(first, is_revision=True)], RecordPolicy())))
    assert stored(db)[0] == "stack"


def test_a_file_that_the_stack_cut_from_the_prompt_is_not_the_models_fault(sqlite_db):
    steps = read(), read("pear plum fig quince", path="fruit.txt"), edit(WRONG)
    prompt = json.dumps(TOOLS) + json.dumps(history(steps[:2])[3:])
    record(sqlite_db, episode(*steps, prompt=prompt))
    assert stored(sqlite_db)[0] == "stack"


def test_with_no_bodies_a_changed_call_leaves_the_party_open_and_no_text(sqlite_db):
    record(sqlite_db, episode(read(), edit(WRONG), wrote=RIGHT), privacy=Privacy(metadata_only=True))
    party, detail = stored(sqlite_db)
    assert (party, "row." in detail) == ("undetermined", False)


def test_the_model_is_not_blamed_for_a_read_that_the_harness_dropped(sqlite_db):
    earlier = [turn(steps, episode="e") for steps in ([], [read()])]
    record(sqlite_db, [*earlier, *(replace(one, episode="e") for one in episode(edit(RIGHT)))])
    assert stored(sqlite_db)[0] == "undetermined"


def test_the_report_names_the_party_and_show_marks_the_white_space(sqlite_db):
    record(sqlite_db, episode(read(), edit("rows:\n\tamount += row.price")))
    answer = report(sqlite_db)
    assert [(one["code"], one["blame"], one["turns_lost"]) for one in answer["findings"]] == [
        ("edit_missed", "model", 0)
    ]
    assert "1 edit missed its text. That is the model's fault." in answer["summary"]["details"]
    shown = cli("show", "last", "--db", sqlite_db).out
    assert ("«→»amount" in shown, "«········»amount" in shown) == (True, True)
    assert toolglass.open(sqlite_db).report().ok


@pytest.mark.parametrize(
    ("old", "is_doubtful"),
    [(RIGHT, False), (WRONG, True), ("class Cart:", False), ('print(\\"done\\")', True)],
)
def test_only_a_narrow_miss_is_worth_a_replay(old, is_doubtful):
    facts = classify(episode(read(NUMBERED), edit(old))[0]).facts
    assert may_be_altered(facts.reply.calls, facts.request.messages) == is_doubtful


def test_the_nearest_text_is_the_one_that_was_miscopied():
    chance = random.Random(7)
    lines = [f"    v{chance.randrange(10**6)} = f{n % 9}(x, {chance.randrange(99)})" for n in range(3000)]
    for _ in range(20):
        start = chance.randrange(len(lines) - 4)
        meant = "\n".join(lines[start : start + 3])
        assert nearest_in("\n".join(lines), meant.replace("(x", "(y", 1)).text == meant


@pytest.mark.parametrize(
    "made",
    [
        step("change", "Could not find any flights.", **{"from": "OSL", "to": "LIM"}),
        step("change", "Error: the old password does not match", old_password="cost", new_password="b"),
        step("change", "Error: language not found", text="hello", target_language="Elvish"),
    ],
)
def test_a_tool_that_edits_no_file_misses_no_text(made):
    assert "edit_missed" not in classify(turn([read(), made])).flags
