"""`demo`: a report with no model at hand."""

import os

from toolglass.analysis.filters import Filters
from toolglass.analysis.reports.report import Report
from toolglass.api.blocking import run_blocking
from toolglass.api.connect import migrated
from toolglass.api.report import report_of
from toolglass.config.plugins import load_plugins
from toolglass.config.settings import Settings
from toolglass.experiments.demo import RUN, play, recordings
from toolglass.util import clock
from toolglass.util.files import FilePath


def demo_settings(db: FilePath) -> Settings:
    """Settings that owe nothing to the user's, so that nothing can reach a real upstream."""
    load_plugins()
    return Settings.model_construct(db=os.fspath(db))


def demo_size() -> int:
    return len(recordings())


def demo(db: FilePath) -> Report:
    """Plays recordings of real stacks through the relay into `db`, as the run `demo`, and reports on them."""
    settings, filters = demo_settings(db), Filters(runs=[RUN], since_us=clock.now_us())
    with migrated(settings) as database:
        run_blocking(play(recordings(), settings.db, database))
        return report_of(database, filters)
