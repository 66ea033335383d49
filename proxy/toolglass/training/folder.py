"""A run's output folder: the merged model at its top, and beside it what resuming needs."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from toolglass.errors import Option, ToolglassError
from toolglass.training.recipe import Recipe
from toolglass.training.scoring import TrainScore
from toolglass.util.files import destination, make_folder
from toolglass.util.jsonout import as_json

RECORD, CHECKPOINT, ADAPTER = "training.json", "checkpoint.pt", "adapter"
_VERSION = 1
_DIGESTS = {
    "triples": ("other triples",),
    "checked": ("other cases to measure on (", Option("validation"), " and ", Option("check_cases"), ")"),
}


@dataclass(slots=True)
class Record:
    """What a run has found so far."""

    recipe: Recipe
    scores: dict[str, TrainScore] = field(default_factory=dict)
    """Of the `student` and the `teacher` at the start, and of the `trained` model."""
    losses: list[float] = field(default_factory=list)
    """Of each step. While it runs, the checkpoint has them."""
    finished: bool = False


def write_record(folder: Path, record: Record) -> None:
    make_folder(folder)
    with destination(folder / RECORD) as file:
        file.write(as_json({"version": _VERSION, **asdict(record)}).encode() + b"\n")


def read_record(folder: Path) -> Record | None:
    """The record of a folder's run, or None if it is new. Refuses a folder that holds anything else."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return None
    if not (folder / RECORD).is_file():
        raise ToolglassError(Option("output"), f" {folder} holds something else; give a new or empty folder")
    try:
        found = json.loads((folder / RECORD).read_bytes())
        if found["version"] != _VERSION:
            raise ToolglassError(f"{folder / RECORD} was written by a later Toolglass")
        scores = {who: TrainScore(**score) for who, score in found["scores"].items()}
        return Record(Recipe(**found["recipe"]), scores, found["losses"], found["finished"])
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ToolglassError(f"cannot read {folder / RECORD}: {error!r}") from error


def has_no_steps(folder: Path, record: Record) -> bool:
    """Another recipe may then have the folder, as after a teacher that was refused."""
    return not (record.finished or (folder / CHECKPOINT).exists())


def check_same_run(folder: Path, before: Recipe, now: Recipe) -> None:
    for name, value in asdict(before).items():
        if value != getattr(now, name):
            if isinstance(value, bool):
                what: tuple[str | Option, ...] = (Option(name), " on" if value else " off")
            else:
                what = _DIGESTS.get(name) or (Option(name), f" {value}")
            raise ToolglassError(
                f"{folder} holds a run with ",
                *what,
                "; give the same to resume it, or another ",
                Option("output"),
            )
