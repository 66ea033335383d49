"""The `toolglass` command.

It exits with 0 for success, 1 for a failed check, 2 for bad usage or input, 3 for an inconclusive check, and
130 after Ctrl-C.
"""

import atexit
import errno
import gc
import io
import logging
import os
import sys
from typing import Annotated, NoReturn

import typer

import toolglass
from toolglass.cli.commands import (
    check,
    compare,
    db,
    demo,
    doctor,
    explain,
    export,
    generate,
    import_,
    label,
    plugins,
    pollute,
    replay,
    report,
    repro,
    run,
    serve,
    show,
    split,
    sql,
    tail,
    train,
    wrap,
)
from toolglass.cli.help_groups import GroupedCommands
from toolglass.cli.options import as_flag
from toolglass.errors import NotBetterError, ToolglassError
from toolglass.util.text import one_line, printable

_CANNOT_WRITE = (errno.EPIPE, errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)

app = typer.Typer(
    cls=GroupedCommands, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.command(context_settings={"allow_interspersed_args": False})(wrap.wrap)
app.command()(serve.serve)
app.command()(demo.demo)
app.command()(tail.tail)
app.command()(report.report)
app.command()(show.show)
app.command()(sql.sql)
app.command()(doctor.doctor)
app.command()(explain.explain)
app.command()(repro.repro)
app.command()(replay.replay)
app.command()(compare.compare)
app.command()(run.run)
app.command()(label.label)
app.command()(pollute.pollute)
app.command()(check.check)
app.command()(generate.generate)
app.command()(split.split)
app.command()(train.train)
app.command("import")(import_.import_)
app.command()(export.export)
app.command()(plugins.plugins)
app.add_typer(db.app, name="db")


@app.callback(invoke_without_command=True)
def root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """A transparent recording proxy for LLM tool calls: was it the model, or the serving stack?"""
    if version:
        print("toolglass", toolglass.__version__)
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def _fail(message: str, status: int = 2) -> NoReturn:
    print(f"toolglass: {printable(one_line(message, 1000))}", file=sys.stderr)
    sys.exit(status)


def main() -> None:
    logging.basicConfig(format="toolglass: %(message)s", level=logging.WARNING)
    gc.set_threshold(100_000)  # commands build many rows and few cycles
    atexit.register(gc.freeze)  # a last collection would only walk what is about to be dropped
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = app(prog_name="toolglass", standalone_mode=False)
        sys.stdout.flush()
    except ToolglassError as error:
        _fail(error.worded(as_flag), 1 if isinstance(error, NotBetterError) else 2)
    except typer.TyperException as error:
        _fail(error.format_message())
    except (typer.Abort, KeyboardInterrupt):
        status = 130
    except OSError as error:
        if error.errno not in _CANNOT_WRITE:
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or leaving would try again
        if error.errno != errno.EPIPE:  # `| head` has seen enough
            _fail(f"cannot write {error.filename or 'the output'}: {error.strerror}")
        status = 0
    sys.exit(status or 0)
