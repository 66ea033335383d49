"""Opens the files that users bring."""

import gzip
import hashlib
import io
import logging
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple, cast

from toolglass.errors import Option, ToolglassError
from toolglass.recorder.archives import ZIP_MARK, samples_in
from toolglass_adapters.formats import bfcl, rewards
from toolglass_adapters.formats.gold import Case
from toolglass_adapters.formats.records import RecordError, encoding_of, json_records
from toolglass_adapters.formats.suites import read_cases
from toolglass_adapters.formats.tools import read_tools
from toolglass_adapters.formats.triples import SuiteLineError, Triple, read_triples
from toolglass_adapters.wire.jsonio import JsonObject

log = logging.getLogger(__name__)

LINE_LIMIT = 256 * 2**20
"""In characters. A small gzipped file can hold a line that fills the memory."""
_HEAD_BYTES = 4096
_SUITE_KEYS = frozenset({"gold", "question", "tool"})

OnBadLine = Callable[[int, str], None]
"""Takes a line number and what is wrong there."""


@dataclass(frozen=True, slots=True)
class TextFile:
    lines: Iterator[str]
    data: IO[bytes]
    """The same, as bytes."""
    digest: bytes
    position: Callable[[], int]
    """How many of the file's bytes have been read."""


def _lines(text: IO[str], path: Path) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: text.readline(LINE_LIMIT + 1), ""), 1):
        if len(line) > LINE_LIMIT:
            raise ToolglassError(
                f"{path}, line {number} is longer than the limit of {LINE_LIMIT // 2**20} MiB, so the rest "
                "of the file was not read. Save it with one record to a line"
            )
        yield line


@contextmanager
def open_text(path: Path) -> Iterator[TextFile]:
    """A user's text file, gzipped or not, in whatever encoding its byte order mark gives."""
    try:
        with path.open("rb") as opened:
            raw = opened if opened.seekable() else io.BytesIO(opened.read())
            digest = hashlib.file_digest(raw, "sha256").digest()
            raw.seek(0)
            data = gzip.GzipFile(fileobj=raw) if raw.read(2) == b"\x1f\x8b" else raw
            raw.seek(0)
            if not (head := data.read(4)):  # as a failed export leaves it
                raise ToolglassError(f"{path} is empty")
            encoding = encoding_of(head)
            data.seek(0)
            with io.TextIOWrapper(data, encoding, errors="surrogateescape") as text:
                yield TextFile(_lines(text, path), cast(IO[bytes], data), digest, raw.tell)
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        raise ToolglassError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


class RecordFile(NamedTuple):
    records: Iterator[tuple[int, JsonObject | RecordError]]
    digest: bytes
    position: Callable[[], int]
    head: str
    """Its first text, by which a file that cannot be imported is named."""


@contextmanager
def open_records(path: Path) -> Iterator[RecordFile]:
    """A file to import: JSON records, or an archive of them."""
    with open_text(path) as file:
        head = file.data.read(_HEAD_BYTES)
        file.data.seek(0)
        records = samples_in(file.data, path) if head.startswith(ZIP_MARK) else json_records(file.lines)
        yield RecordFile(records, file.digest, file.position, head.decode(encoding_of(head), "replace"))


def _answers(path: Path, given: Path | None) -> Callable[[str], JsonObject | None]:
    @cache
    def by_id() -> dict[str, JsonObject]:
        found = given or path.parent / "possible_answer" / path.name
        if not given and not found.exists():
            raise ToolglassError(
                f"{path} is a BFCL file, and its answers are not in {found}; give ", Option("answers")
            )
        with open_text(found) as file:
            return {str(one.get("id")): one for _, one in json_records(file.lines) if isinstance(one, dict)}

    return lambda case_id: None if bfcl.has_no_answers(case_id) and not given else by_id().get(case_id)


def load_suite(
    path: Path,
    answers: Path | None,
    on_bad_line: OnBadLine,
    tools: Sequence[JsonObject] = (),
    *,
    with_tasks: bool = False,
) -> list[Case]:
    """The good cases. Raises if there is none. `tools` are for the cases that define none."""
    cases = []
    with open_text(path) as file:
        for line, case in read_cases(json_records(file.lines), _answers(path, answers), tools):
            if isinstance(case, bfcl.PublishedFlawError):
                log.warning("%s, line %d is left out: %s", path, line, case)
            elif isinstance(case, RecordError):
                on_bad_line(line, str(case))
            elif case.answers and not with_tasks:
                raise ToolglassError(
                    f"{path}, line {line} is a task, which only `run` takes, with ", Option("mcp", "SERVER")
                )
            else:
                case.suite = path.name.partition(".")[0]
                cases.append(case)
    if not cases:
        raise ToolglassError(f"{path} holds no case that can be used")
    return cases


def load_triples(path: Path, on_bad_line: OnBadLine) -> list[Triple]:
    """The good triples. Raises if there is none."""
    triples: list[Triple] = []
    with open_text(path) as file:
        for line, triple in read_triples(json_records(file.lines)):
            if isinstance(triple, SuiteLineError) and not triples:
                raise ToolglassError(
                    f"{path} is a suite; `pollute` writes its triples, given ", Option("format", "triples")
                )
            if isinstance(triple, RecordError):
                on_bad_line(line, str(triple))
            else:
                triples.append(triple)
    if not triples:
        raise ToolglassError(f"{path} holds no triple that can be used")
    return triples


def load_rewards(path: Path, on_bad_line: OnBadLine) -> list[tuple[int, rewards.Reward]] | None:
    """The good rewards with their lines, or None if the file is a suite."""
    found, problems = [], []
    with open_text(path) as file:
        head = [line for _, line in zip(range(20), file.lines, strict=False)]
        is_json = any(line.lstrip().startswith(("{", "[")) for line in head)
        for line, record in (json_records if is_json else rewards.table_records)(chain(head, file.lines)):
            if isinstance(record, dict) and _SUITE_KEYS.intersection(map(str.lower, record)):
                return None
            try:
                if isinstance(record, RecordError):
                    raise record
                found.append((line, rewards.read_reward(record)))
            except RecordError as error:
                problems.append((line, str(error)))
    for problem in problems:
        on_bad_line(*problem)
    return found


def load_tools(path: Path) -> list[JsonObject]:
    """The tools in a file, as functions of Chat Completions. Raises if there is none."""
    tools: list[JsonObject] = []
    with open_text(path) as file:
        for line, record in json_records(file.lines):
            try:
                if isinstance(record, RecordError):
                    raise record
                tools += read_tools(record)
            except RecordError as error:
                raise ToolglassError(f"{path}, line {line}: {error}") from None
    if not tools:
        raise ToolglassError(f"{path} holds no tool that a harness could run")
    return tools
