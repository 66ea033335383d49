"""Where an operation writes a file."""

import gzip
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeAlias

from toolglass.errors import Option, ToolglassError

FilePath: TypeAlias = str | os.PathLike[str]
Output: TypeAlias = FilePath | IO[bytes]
"""A path, or a file that is open for writing bytes."""


@contextmanager
def destination(output: Output, source: Path | None = None) -> Iterator[IO[bytes]]:
    """Opens a file for writing.

    It appears whole or not at all, is its owner's only, and is never `source`.
    """
    if not isinstance(output, str | os.PathLike):
        yield output
        return
    path = Path(output)
    if source and path.resolve() == source.resolve():
        raise ToolglassError(Option("output"), f" {path} is the very file that is being read")
    draft = path if path.exists() and not path.is_file() else path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            if path.suffix == ".gz":
                with gzip.GzipFile(path.name, "wb", fileobj=file) as zipped:
                    yield zipped  # type: ignore[misc]
            else:
                yield file
        if draft != path:
            draft.replace(path)
    except OSError as error:
        raise ToolglassError(f"cannot write {path}: {error.strerror}") from error
    finally:
        if draft != path:
            draft.unlink(missing_ok=True)


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ToolglassError(f"cannot make the folder {path}: {error.strerror}") from error


def flattened(given: Iterable[FilePath | Sequence[FilePath]]) -> list[str]:
    """The paths of `*arguments`, each of which may be a list of them."""
    lists = ([one] if isinstance(one, str | os.PathLike) else one for one in given)
    return [os.fspath(path) for paths in lists for path in paths]
