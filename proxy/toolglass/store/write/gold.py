"""Stores cases, scores, and what gold changes in a verdict."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from toolglass.store.db import schema
from toolglass.store.db.bulk import delete_in, execute_many, insert_rows, select_in
from toolglass.store.write.diagnoses import replace_diagnoses
from toolglass.store.write.fingerprint import refresh_profiles
from toolglass.util.text import clip, storable
from toolglass.verdicts.diagnosis import Diagnosis
from toolglass_adapters.formats.gold import Case
from toolglass_adapters.wire.jsonio import dumps


def save_cases(connection: Connection, cases: Iterable[Case]) -> None:
    new = {case.key: case for case in cases}
    for (known,) in select_in(connection, "SELECT case_key FROM cases WHERE case_key IN ({})", new):
        del new[known]
    rows, tags = [], {}
    for key, case in new.items():
        gold = case.gold.as_json()
        tool = storable(" + ".join(sorted({call.name for call in case.gold.calls}))) or None
        rows.append(
            (key, storable(case.suite), case.id, tool, dumps(gold["calls"]).decode(), dumps(gold).decode())
        )
        tags.update({(key, storable(clip(name, 200))): storable(value) for name, value in case.tags.items()})
    insert_rows(connection, schema.cases, rows)
    insert_rows(connection, schema.case_tags, [(*key, value) for key, value in tags.items()])


class ScoreRow(NamedTuple):
    """A row of `scores`."""

    exchange_id: str
    case_id: str
    expects_call: int
    correct: int | None
    failed_stage: str | None
    case_key: str
    correct_bfcl: int | None
    failed_stage_bfcl: str | None
    tool_stages: str | None


def replace_scores(connection: Connection, ids: Collection[str], rows: Sequence[ScoreRow]) -> None:
    delete_in(connection, "DELETE FROM scores WHERE exchange_id IN ({})", ids)
    insert_rows(connection, schema.scores, rows)


def revise_prose(
    connection: Connection, rightful: Mapping[str, bool], diagnoses: Mapping[str, Diagnosis]
) -> None:
    """Stores whether replies in prose were right, and their new diagnoses. Both are by exchange id."""
    execute_many(
        connection,
        "UPDATE exchanges SET rightful = ? WHERE id = ?",
        [(int(right), key) for key, right in rightful.items()],
    )
    refresh_profiles(connection, rightful)
    replace_diagnoses(connection, diagnoses)
