"""Keeps what each run was made with."""

from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple

from sqlalchemy import select

from toolglass.channels import Channel
from toolglass.channels.definition import stored_form
from toolglass.store.db.bulk import insert_rows
from toolglass.store.db.database import Database
from toolglass.store.db.schema import E, snapshots
from toolglass.util import clock
from toolglass.util.text import storable
from toolglass.util.version import __version__
from toolglass_adapters.stacks.revealing import ModelFiles
from toolglass_adapters.wire.jsonio import JsonObject, dumps

_NO_FILES = (None,) * 4


class Snapshot(NamedTuple):
    upstream: str
    model: str
    channel: Channel
    suite: str | None = None
    suite_hash: str | None = None
    sampling: JsonObject | None = None
    files: ModelFiles | None = None
    """None if the stack was not asked."""


def _files_columns(files: ModelFiles | None) -> tuple[str | None, ...]:
    files = files or ModelFiles()
    defaults = dumps(files.sampling, sort_keys=True).decode() if files.sampling else None
    return tuple(
        one and storable(one) for one in (files.digest, files.quantisation, files.template_hash, defaults)
    )


def save_snapshots(database: Database, run: str, made_with: Iterable[Snapshot]) -> None:
    """One row for each stack and version that answered. Resuming with the same set-up adds none."""
    rows = {}
    with database.writing() as connection:
        setup = (E.upstream, E.model, E.channel, E.stack, E.stack_version)
        seen = connection.execute(select(*setup).distinct().where(E.run == run, E.status != 502)).all()
        for one in made_with:
            where = (one.upstream, storable(one.model), one.channel.name)
            config, sampling = (
                dumps(stored_form(one.channel), sort_keys=True),
                dumps(one.sampling, sort_keys=True),
            )
            for found in (row for row in seen if tuple(row[:3]) == where):
                described = (one.suite and storable(one.suite), one.suite_hash, *where, config.decode())
                row = (
                    run,
                    *described,
                    None if one.sampling is None else sampling.decode(),
                    *found[3:],
                    __version__,
                )
                rows[row] = _files_columns(one.files)
        stored = [
            tuple(row[2:]) for row in connection.execute(select(snapshots).where(snapshots.c.run == run))
        ]
        known = {*stored, *(row[: -len(_NO_FILES)] + _NO_FILES for row in stored)}
        new = [row + files for row, files in rows.items() if row + files not in known]
        now = clock.iso(clock.now_us())
        insert_rows(connection, snapshots, [(sha256(dumps(row)).hexdigest()[:24], now, *row) for row in new])
