"""`train`: teaches a model to see past misleading history (Oracle-OPD, arXiv 2608.06057)."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from toolglass.api.bad_lines import BadLine
from toolglass.errors import Interrupted, Option, ToolglassError
from toolglass.training.data.mixing import training_order
from toolglass.training.folder import Record, check_same_run, read_record
from toolglass.training.inputs import TripleFile, case_count, data_warnings, digest_of, read_triple_file
from toolglass.training.recipe import Method, Recipe
from toolglass.training.scoring import TrainScore, result_warning, teacher_warning
from toolglass.util import defaults, parsing
from toolglass.util.extras import needing_extra
from toolglass.util.files import FilePath
from toolglass.util.monitor import SILENT, Monitor
from toolglass.util.text import count
from toolglass_adapters.formats.triples import Triple

if TYPE_CHECKING:
    from toolglass.training.fitting.examples import Example, ExampleEncoder


@dataclass(frozen=True, slots=True)
class TrainResult:
    """What `train` did."""

    output: Path
    """The folder of the merged model."""
    losses: list[float]
    """The mean loss of each finished step."""
    triples: int
    """How many could be used."""
    skipped: dict[str, int]
    """How many could not, by cause."""
    student: TrainScore | None
    """Before training, on the polluted view."""
    teacher: TrainScore | None
    """On the oracle view of the same cases."""
    trained: TrainScore | None
    """After training, on the polluted view. It is measured only on `validation` triples."""
    warnings: list[str]
    bad_lines: list[BadLine]


def _check(method: str, teacher: FilePath | None, learning_rate: float | None, **counts: int | None) -> None:
    parsing.check_choice(method, get_args(Method), "method")
    if method == "sft" and teacher is not None:
        raise ToolglassError(Option("teacher"), " is for the method `opd`; `sft` learns from the gold alone")
    if learning_rate is not None and not 0 < learning_rate <= 1:
        raise ToolglassError(Option("learning_rate"), " must be above 0, and at most 1")
    for option, given in counts.items():
        if given is not None:
            least = 0 if option in ("lora_rank", "check_cases", "seed") else 1
            parsing.check_range(given, least, 2**32 - 1, option)


def _encoded(file: TripleFile, encoder: "ExampleEncoder", monitor: Monitor) -> list["Example"]:
    with monitor.progress(f"Rendering {file.name}", len(file.triples)) as advance:
        examples, skipped = encoder.examples(file.triples, advance)
    file.keep([example.triple for example in examples], skipped)
    for note in file.skip_notes():
        monitor.note(note)
    return examples


def _sample(examples: Sequence["Example"], cases: int) -> list["Example"]:
    """The same whatever the run's seed, so that runs can be compared."""
    triples = [example.triple for example in examples]
    return [examples[n] for n in islice(training_order(triples, 0), min(cases, case_count(triples)))]


def _plan_words(recipe: Recipe, triples: Sequence[Triple], device: str, processes: int) -> str:
    where = device + (f", in {processes} processes" if processes > 1 else "")
    return (
        f"Training {recipe.model} by {recipe.method} on {where}: {count(recipe.steps, 'step')} of "
        f"{count(recipe.batch_size, 'case')}, from {count(len(triples), 'triple')} of "
        f"{count(case_count(triples), 'case')}."
    )


def _result(folder: Path, record: Record, files: Sequence[TripleFile], warnings: list[str]) -> TrainResult:
    return TrainResult(
        folder,
        list(record.losses),
        len(files[0].triples),
        dict(files[0].skipped),
        record.scores.get("student"),
        record.scores.get("teacher"),
        record.scores.get("trained"),
        [*warnings, *filter(None, [teacher_warning(record.scores), result_warning(record.scores)])],
        [line for file in files for line in file.bad_lines],
    )


def train(
    triples: FilePath,
    *,
    model: FilePath,
    output: FilePath,
    method: Method = "opd",
    teacher: FilePath | None = None,
    steps: int | None = None,
    batch_size: int = defaults.BATCH_SIZE,
    learning_rate: float | None = None,
    lora_rank: int = defaults.LORA_RANK,
    max_tokens: int = defaults.REPLY_TOKENS,
    max_length: int | None = None,
    thinking: bool = False,
    validation: FilePath | None = None,
    check_cases: int = defaults.CHECK_CASES,
    seed: int = defaults.SEED,
    monitor: Monitor = SILENT,
) -> TrainResult:
    """Trains `model` on a file of triples, and writes the merged result into the folder `output`.

    With `opd`, a teacher that sees the oracle view scores the model's own replies to the polluted view. With
    `sft`, the model learns the gold. By default the steps make one pass over the cases. The same call again
    resumes a run that was stopped.
    """
    sizes = {"steps": steps, "batch_size": batch_size, "max_tokens": max_tokens, "max_length": max_length}
    _check(method, teacher, learning_rate, **sizes, lora_rank=lora_rank, check_cases=check_cases, seed=seed)
    with needing_extra("train", "Training", "PyTorch, Transformers, PEFT and Accelerate"):
        from toolglass.training.fitting.examples import encoder_for
        from toolglass.training.fitting.run import Run, accelerating
    folder, model, teacher = Path(output), os.fspath(model), os.fspath(teacher) if teacher else None
    with accelerating(batch_size) as accelerator:
        monitor = monitor if accelerator.is_main_process else SILENT
        record = read_record(folder)
        files = [read_triple_file(path, monitor) for path in (triples, validation) if path is not None]
        files[0].keep_out_basics()
        encoder = encoder_for(model, teacher, method, max_tokens, max_length, thinking=thinking)
        examples, *held_out = (_encoded(file, encoder, monitor) for file in files)
        used = files[0].triples
        checked = _sample(held_out[0] if held_out else examples if method == "opd" else [], check_cases)
        recipe = Recipe(
            triples=digest_of(used),
            model=model,
            method=method,
            teacher=teacher,
            steps=steps or math.ceil(case_count(used) / batch_size),
            batch_size=batch_size,
            learning_rate=learning_rate
            or (defaults.LORA_LEARNING_RATE if lora_rank else defaults.FULL_LEARNING_RATE),
            lora_rank=lora_rank,
            max_tokens=max_tokens,
            thinking=thinking,
            seed=seed,
            checked=digest_of(example.triple for example in checked),
        )
        record = record or Record(recipe)
        check_same_run(folder, record.recipe, recipe)
        warnings = list(data_warnings(used, files[1].triples if held_out else (), method))
        if record.finished:
            monitor.note(f"{folder} holds this run already, finished.")
            return _result(folder, record, files, warnings)
        monitor.note(_plan_words(recipe, used, accelerator.device.type, accelerator.num_processes))
        for warning in warnings:
            monitor.note(warning)
        try:
            run = Run(record, folder, encoder, accelerator, monitor)
            run.train(examples, checked, is_validation=bool(held_out))
        except KeyboardInterrupt:
            raise Interrupted(_result(folder, record, files, warnings)) from None
    return _result(folder, record, files, warnings)
