"""`open`, and the operations on recorded traffic as the methods of what it returns."""

from toolglass.api.check import check
from toolglass.api.compare import compare
from toolglass.api.connect import check_exists, settings_from
from toolglass.api.explain import explain
from toolglass.api.export import export
from toolglass.api.handle import Handle
from toolglass.api.label import label
from toolglass.api.maintenance import copy, prune, reclassify, rescore
from toolglass.api.reading import show, sql, sql_cursor, tail
from toolglass.api.replay import replay
from toolglass.api.report import report
from toolglass.api.repro import repro
from toolglass.util.files import FilePath


class Store(Handle):
    """Recorded traffic, and all that can be done with it."""

    report = report
    show = show
    sql = sql
    sql_cursor = sql_cursor
    tail = tail
    compare = compare
    check = check
    export = export
    label = label
    explain = explain
    repro = repro
    replay = replay
    reclassify = reclassify
    rescore = rescore
    prune = prune
    copy = copy


def open(db: FilePath | None = None, *, config: FilePath | None = None) -> Store:  # noqa: A001
    """Opens an existing database: a SQLite file or a `postgresql://` URL. By default it is the settings'."""
    settings = settings_from(config, db)
    check_exists(settings)
    return Store(settings)
