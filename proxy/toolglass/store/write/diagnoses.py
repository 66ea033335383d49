"""Changes the diagnoses of stored exchanges, for what only gold or another turn shows."""

from collections.abc import Mapping

from sqlalchemy import Connection

from toolglass.store.db.bulk import execute_many
from toolglass.store.db.rows import code
from toolglass.store.write.fingerprint import refresh_profiles
from toolglass.verdicts.diagnosis import Diagnosis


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
        [(found.reason, found.fix, key) for key, found in diagnoses.items()],
    )
    refresh_profiles(connection, diagnoses)
