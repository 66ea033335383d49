"""A run, a replay and an episode that a released version began go on under this one."""

import fcntl
import gzip
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support import freeze_unfinished as frozen
from tests.support import wire
from tests.support.models import calling, serving
from tests.support.running import cli, sql
from tests.support.suites import write_lines
from tests.support.upstream import Upstream

DB = "toolglass.db"


@pytest.fixture(autouse=True, params=sorted((wire.DATA / "unfinished").iterdir()), ids=lambda path: path.name)
def _unpacked(request):
    release = request.param
    Path(DB).write_bytes(gzip.decompress((release / "store.sqlite.gz").read_bytes()))
    shutil.copytree(release / "spool", f"{DB}.spool")
    frozen.write_inputs()


@contextmanager
def _turn_at_the_port(tmp_path_factory):
    """Each release's runs have the same address, and the tests run side by side."""
    with (tmp_path_factory.getbasetemp().parent / "port.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def column(query):
    return [next(iter(row.values())) for row in sql(DB, query)]


def test_runs_and_a_replay_send_only_what_is_missing(tmp_path_factory):
    with _turn_at_the_port(tmp_path_factory), Upstream(port=frozen.PORT) as upstream:

        def sent_by(command):
            upstream.reset()
            upstream.script = serving(frozen.MODELS)
            assert (ran := cli(*command)).status == 0, ran.err
            return len(upstream.requests)

        assert sent_by(frozen.REPLAY) == 2  # of 4
        assert sent_by(frozen.RUN) == 2  # of 8; the spool held the last ones before the kill
        assert sent_by(frozen.TASKS) == 4  # the second task starts again
        assert sent_by(frozen.WHOLE) == 0
    assert column("SELECT count(*) FROM v_episodes WHERE run = 'half'") == [8]
    assert column("SELECT reward FROM v_episodes WHERE run = 'tasks' AND reward IS NOT NULL") == [1, 1]
    repeats = "SELECT count(*) - count(DISTINCT toolglass_version) FROM v_runs"
    assert column(f"{repeats} WHERE run IN ('whole', 'again') GROUP BY run") == [0, 0]


def test_a_new_turn_joins_a_stored_episode():
    asked = wire.request(*frozen.FIRST_TURN["messages"], calling("ping", host="db1"), wire.result())
    second = {"path": wire.CHAT, "request": asked, "status": 200, "run": "agent"}
    second["response_body"] = wire.completion(wire.assistant("It is up."))
    assert cli("import", write_lines(Path("second.jsonl"), [second])).status == 0
    assert column("SELECT turns FROM v_episodes WHERE run = 'agent'") == [2]
