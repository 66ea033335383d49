"""The cases of a suite that an operation rewrites."""

from pathlib import Path

from toolglass.api.bad_lines import BadLines
from toolglass.errors import ToolglassError
from toolglass.experiments.run.suites import suite_path
from toolglass.experiments.tasks import GENERATORS
from toolglass.recorder.files import load_suite
from toolglass.util.files import FilePath
from toolglass_adapters.formats.gold import Case


def cases_of(suite: str, answers: FilePath | None, bad: BadLines) -> list[Case]:
    if suite in GENERATORS and not Path(suite).is_file():
        raise ToolglassError(f"{suite} is executable tasks, which have no gold for a turn to keep")
    return load_suite(suite_path(suite), Path(answers) if answers else None, bad)
