"""Changes the diagnoses of stored exchanges, for what only gold or another turn shows."""

from collections.abc import Mapping, Sequence

from sqlalchemy import Connection

from toolglass.episodes.between_turns import HistoryChange, revised
from toolglass.store.db.bulk import execute_many, select_in
from toolglass.store.db.rows import code
from toolglass.store.write.fingerprint import refresh_profiles
from toolglass.util.text import storable
from toolglass.verdicts.advice import with_repro
from toolglass.verdicts.diagnosis import Diagnosis

WITHDRAW = "DELETE FROM flags WHERE exchange_id = ? AND flag = ?"
_DIAGNOSES = """
    SELECT id, cause, blame, reason, fix FROM exchanges JOIN details ON exchange_id = id WHERE id IN ({})
"""
_FLAG = """
    INSERT INTO flags (exchange_id, flag, detail, blame) VALUES (?, ?, ?, ?)
    ON CONFLICT (exchange_id, flag) DO UPDATE SET detail = excluded.detail, blame = excluded.blame
    WHERE excluded.blame IS NOT NULL
"""


def replace_diagnoses(connection: Connection, diagnoses: Mapping[str, Diagnosis]) -> None:
    """`diagnoses` is by exchange id."""
    execute_many(
        connection,
        "UPDATE exchanges SET cause = ?, blame = ? WHERE id = ?",
        [(code(found.cause), code(found.blame), key) for key, found in diagnoses.items()],
    )
    execute_many(
        connection,
        "UPDATE details SET reason = ?, fix = ? WHERE exchange_id = ?",
        [(found.reason and storable(found.reason), found.fix, key) for key, found in diagnoses.items()],
    )
    refresh_profiles(connection, diagnoses)


def save_changes(connection: Connection, changes: Mapping[str, Sequence[HistoryChange]]) -> None:
    """Raises flags on stored exchanges. `changes` is by exchange id, each with its worst first."""
    every = [(turn, one) for turn, found in changes.items() for one in found]
    execute_many(
        connection,
        _FLAG,
        [(turn, str(one.flag), storable(one.evidence), code(one.party)) for turn, one in every],
    )
    execute_many(connection, WITHDRAW, [(turn, str(one.replaces)) for turn, one in every if one.replaces])
    diagnoses = {row[0]: Diagnosis(*row[1:]) for row in select_in(connection, _DIAGNOSES, changes)}
    for turn, change in every:
        if (found := revised(diagnoses[turn], change)) != diagnoses[turn]:
            diagnoses[turn] = found._replace(remedy=found.remedy and with_repro(found.remedy, turn))
    replace_diagnoses(connection, diagnoses)
