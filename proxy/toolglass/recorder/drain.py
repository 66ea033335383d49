"""Moves exchanges from the spool into the database. A spool file goes only after all of it is committed."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

from toolglass.errors import ToolglassError
from toolglass.recorder import pipeline
from toolglass.recorder.judge import Judge
from toolglass.recorder.losses import LossLogs
from toolglass.recorder.pipeline import prepared
from toolglass.recorder.quarantine import Quarantine, forget, set_aside
from toolglass.spool.locked_file import span_us
from toolglass.spool.owners import is_alive, owner_of
from toolglass.spool.reader import SpoolFile
from toolglass.spool.writer import SUFFIX
from toolglass.store.db.database import Database, RowError
from toolglass.store.db.rows import ExchangeRows
from toolglass.store.write.gaps import save_gaps
from toolglass.verdicts import classify
from toolglass_adapters.model.exchange import Exchange
from toolglass_adapters.model.gap import ANY_RUN, Gap

_DAMAGED, _UNREADABLE = "a spool file is damaged", "a spool file cannot be read by this Toolglass"
_BATCH_BYTES = 32 * 2**20  # a small compressed body can unpack to a great deal

log = logging.getLogger(__name__)


class _Batch(NamedTuple):
    file: SpoolFile
    items: list[ExchangeRows]
    ends_file: bool = False


class Recorder:
    """Stores the exchanges of one spool.

    Inserts are idempotent, so a recorder that dies, or a second one, only repeats work.
    """

    def __init__(
        self,
        database: Database,
        directory: Path,
        judge: Judge = classify,
        on_stored: Callable[[Sequence[ExchangeRows]], None] = lambda _stored: None,
        owner: str | None = None,
    ) -> None:
        """With an `owner`, it leaves other living owners' files to them, and tells only of its own."""
        self._owner = owner
        self._database, self._directory = database, directory
        self._judge, self._on_stored = judge, on_stored
        self._files: dict[Path, SpoolFile] = {}
        self._unreadable: set[Path] = set()
        self._untold: list[Path] = []  # unreadable, and not yet among the gaps
        self._quarantines = {path: Quarantine(path) for path in directory.glob(f"*{SUFFIX}")}
        self._ready = deque[_Batch]()  # judged, but not yet committed
        self._batches: Iterator[_Batch] = iter(())
        self._loss_logs = LossLogs(database, directory)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for file in self._files.values():
            file.close()
        for quarantine in self._quarantines.values():
            quarantine.close()

    def _is_own(self, path: Path) -> bool:
        return self._owner in (None, owner_of(path))

    def _open(self, path: Path) -> SpoolFile | None:
        if path not in self._files and path not in self._unreadable:
            try:
                self._files[path] = SpoolFile(path)
            except FileNotFoundError:
                pass
            except (OSError, ToolglassError) as error:
                self._unreadable.add(path)
                self._untold.append(path)
                log.warning("%s", error)
        return self._files.get(path)

    def _prepared(self, file: SpoolFile, exchanges: list[Exchange]) -> Iterator[ExchangeRows]:
        if (quarantine := self._quarantines.get(file.path)) is None:
            yield from prepared(exchanges, file.policy, self._judge)
            return
        for one in exchanges:
            with quarantine.trying(one):
                [item] = prepared(
                    [one], file.policy, set_aside if quarantine.has_crashed_twice(one) else self._judge
                )
            yield item

    def _judged(self, file: SpoolFile) -> Iterator[_Batch]:
        items, size = list[ExchangeRows](), 0
        for item in self._prepared(file, file.read_batch()):
            items.append(item)
            if (size := size + item.size) > _BATCH_BYTES:
                yield _Batch(file, items)
                items, size = [], 0
        if items or file.exhausted:
            yield _Batch(file, items, file.exhausted)

    def _spooled(self, abandoned_only: bool) -> Iterator[_Batch]:
        for path in sorted({*self._directory.glob(f"*{SUFFIX}"), *self._files}):
            if not self._is_own(path) and is_alive(self._directory, owner_of(path)):
                continue
            file = self._open(path)
            if file and (not abandoned_only or file.is_abandoned()):
                yield from self._judged(file)
                while not file.caught_up:
                    yield from self._judged(file)

    def _judge_next(self) -> None:
        self._ready.extend(islice(self._batches, 1))

    def _store(
        self, file: SpoolFile, items: list[ExchangeRows], before_commit: Callable[[], None] | None = None
    ) -> int:
        try:
            return pipeline.write(self._database, items, before_commit)
        except RowError:  # one bad record must not block the rest
            if len(items) > 1:
                return sum(self._store(file, [item]) for item in items)
            log.error("the database refused exchange %s", items[0].exchange.id)
            file.drop_one()
            return 0

    def _store_first(self) -> int:
        """Commits the first batch that is ready.

        On a large store a commit is mostly waiting for the disk, so the next batch is judged meanwhile.
        """
        (file, items, ends_file), judging = self._ready[0], list[Future[None]]()
        with ThreadPoolExecutor(1) as pool:

            def judge_meanwhile() -> None:
                if len(self._ready) == 1 and not file.caught_up:
                    judging.append(pool.submit(self._judge_next))

            new = self._store(file, items, judge_meanwhile)
        for future in judging:
            future.result()
        if ends_file:  # also with none, since an older release may have noted the whole file as a gap
            gaps = [Gap(ANY_RUN, _DAMAGED, *file.span_us(), file.lost)] if file.damaged else []
            save_gaps(self._database, file.path.stem, gaps)
        self._ready.popleft()
        if self._is_own(file.path):
            self._on_stored(items)  # also those that another process was quicker to store
        if ends_file:
            self._files.pop(file.path).discard()
            self._quarantines.pop(file.path, None)
            forget(file.path)
        return new

    def _store_all(self) -> int:
        total = 0
        while True:
            if not self._ready:
                self._judge_next()
            if not self._ready:
                return total
            total += self._store_first()

    def _tell_of_unreadable(self) -> None:
        while self._untold:
            with suppress(OSError):
                path = self._untold[-1]
                save_gaps(self._database, path.stem, [Gap(ANY_RUN, _UNREADABLE, *span_us(path), lost=0)])
            self._untold.pop()

    @property
    def has_unfinished(self) -> bool:
        """Whether the last drain left exchanges that were still in flight."""
        return any(file.has_unfinished for file in self._files.values())

    def drain(self, *, abandoned_only: bool = False) -> int:
        """Store what has been spooled so far, and return how many exchanges were new.

        If the database fails, the error is raised and the next call takes up where this one stopped.
        """
        total = self._store_all()
        self._loss_logs.store_news()
        self._batches = self._spooled(abandoned_only)
        total += self._store_all()
        self._tell_of_unreadable()
        return total
