"""How commands end when their work is cut short, or their input was partly bad."""

import signal
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

import typer

from toolglass.cli.progress import note
from toolglass.errors import IncompleteError, Interrupted
from toolglass.util.text import count

if TYPE_CHECKING:
    from toolglass.api.bad_lines import BadLine

T = TypeVar("T")
BAD_INPUT, INTERRUPTED = 2, 130


def sent(
    operation: Callable[[], T], show: Callable[[T], None], resume: Callable[[T], str] | None = None
) -> T:
    """Runs a long operation, and shows its result even if it got only part of the way.

    SIGTERM stops it as Ctrl-C does. `resume` words the advice for then.
    """
    signals = (signal.SIGINT, signal.SIGTERM)
    before = [signal.signal(number, signal.default_int_handler) for number in signals]
    try:
        result = operation()
    except IncompleteError as error:
        show(error.result)
        raise
    except Interrupted as stopped:
        if resume:
            note(f"Stopped. To resume, {resume(stopped.result)}")
        else:
            show(stopped.result)
        raise typer.Exit(INTERRUPTED) from None
    finally:
        for number, handler in zip(signals, before, strict=True):
            signal.signal(number, handler)
    show(result)
    return result


def exit_for_bad_cases(bad_lines: Sequence["BadLine"]) -> None:
    """The good cases were used, and the exit status says that others were not."""
    for file, number in Counter(line.file for line in bad_lines).items():
        note(f"{file}: skipped {count(number, 'bad case')}.")
    if bad_lines:
        raise typer.Exit(BAD_INPUT)
