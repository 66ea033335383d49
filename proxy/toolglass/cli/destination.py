"""Where a command writes a file."""

import gzip
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import IO

from toolglass.errors import ToolglassError


@contextmanager
def destination(path: Path | None, source: Path | None = None) -> Iterator[IO[bytes]]:
    """A file appears whole or not at all, and is its owner's only."""
    if path is None:
        yield sys.stdout.buffer
        return
    if source and path.resolve() == source.resolve():
        raise ToolglassError(f"--output {path} is the very file that is being read")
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


@contextmanager
def printing_to(path: Path | None, source: Path | None = None) -> Iterator[None]:
    if path is None:
        yield
        return
    with destination(path, source) as file, redirect_stdout(io.StringIO()) as text:
        yield
        file.write(text.getvalue().encode(errors="backslashreplace"))
