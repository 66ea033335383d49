"""`train`: teaches a model to see past misleading history (Oracle-OPD, arXiv 2608.06057)."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from toolglass.api.bad_lines import BadLine
from toolglass.errors import Interrupted, NotBetterError, Option, ToolglassError
from toolglass.training import gates
from toolglass.training.data.mixing import training_order
from toolglass.training.folder import Record, check_same_run, has_no_steps, read_record
from toolglass.training.inputs import TripleFile, case_count, data_warnings, digest_of, read_triple_file
from toolglass.training.recipe import Method, Recipe
from toolglass.training.scoring import TrainScore
from toolglass.util import defaults, parsing
from toolglass.util.extras import needing_extra
from toolglass.util.files import FilePath
from toolglass.util.monitor import SILENT, Monitor
from toolglass.util.text import count
from toolglass_adapters.formats.triples import Triple

if TYPE_CHECKING:
    from toolglass.training.fitting.examples import Example, ExampleEncoder
    from toolglass.training.fitting.run import Run

_MOST_HELD_OUT = 0.25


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
    """After training, on the polluted view of the same held-out cases."""
    warnings: list[str]
    bad_lines: list[BadLine]
    is_worse: bool = False
    """Whether the trained model has a lower BTA than before. Only `force` gives such a result."""


def _check(
    method: str, teacher: FilePath | None, learning_rate: float | None, on_oracle: bool, **counts: int | None
) -> None:
    parsing.check_choice(method, get_args(Method), "method")
    if method == "sft" and teacher is not None:
        raise ToolglassError(
            Option("teacher"), " is not for the method `sft`, which learns from the gold alone"
        )
    if on_oracle and method != "sft":
        raise ToolglassError(
            Option("on_oracle"), " tunes a teacher on the gold, so it needs ", Option("method", "sft")
        )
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


def _held_out(
    examples: list["Example"], cases: int, monitor: Monitor
) -> tuple[list["Example"], list["Example"]]:
    """Those to train on, and those to measure on, where no validation triples were given."""
    total = case_count(example.triple for example in examples)
    if cases and total < 2:
        raise ToolglassError(
            "one case is too few both to train on and to measure on; give ", Option("validation")
        )
    if checked := _sample(examples, min(cases, math.ceil(total * _MOST_HELD_OUT))):
        monitor.note(f"Holding out {len(checked):,} of the {total:,} cases to measure on.")
    pairs = {example.triple.pair for example in checked}
    return [example for example in examples if example.triple.pair not in pairs], checked


def _plan_words(recipe: Recipe, triples: Sequence[Triple], device: str, processes: int) -> str:
    where = device + (f", in {processes} processes" if processes > 1 else "")
    return (
        f"Training {recipe.model} by {recipe.method} on {where}: {count(recipe.steps, 'step')} of "
        f"{count(recipe.batch_size, 'case')}, from {count(len(triples), 'triple')} of "
        f"{count(case_count(triples), 'case')}."
    )


def _result(folder: Path, record: Record, files: Sequence[TripleFile], warnings: list[str]) -> TrainResult:
    worse, doubts = gates.worse_result(record.scores), gates.doubts(record.scores) if record.finished else []
    return TrainResult(
        folder,
        list(record.losses),
        len(files[0].triples),
        dict(files[0].skipped),
        record.scores.get("student"),
        record.scores.get("teacher"),
        record.scores.get("trained"),
        [*warnings, *filter(None, [gates.weak_teacher(record.scores), worse, *doubts])],
        [line for file in files for line in file.bad_lines],
        worse is not None,
    )


def _run_through_the_gates(
    run: "Run",
    record: Record,
    examples: list["Example"],
    checked: list["Example"],
    monitor: Monitor,
    *,
    force: bool,
) -> None:
    run.measure_the_start(checked)
    if weak := gates.weak_teacher(record.scores):
        if not force:
            raise NotBetterError(weak, *gates.advice_on_the_teacher(record.scores))
        monitor.note(weak)
    run.train(examples, checked)
    if (worse := gates.worse_result(record.scores)) and not force:
        advice = " No model was written. Try a lower ", Option("learning_rate"), ", more cases or another "
        keeping = ", in a new folder. To write this one all the same, add ", Option("force"), "."
        raise NotBetterError(worse, *advice, Option("method"), *keeping)
    run.save()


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
    on_oracle: bool = False,
    force: bool = False,
    monitor: Monitor = SILENT,
) -> TrainResult:
    """Trains `model` on a file of triples, and writes the merged result into the folder `output`.

    With `opd`, a teacher that sees the oracle view scores the model's own replies to the polluted view. With
    `offpolicy` it scores its own replies, and with `seqkd` the model copies those. With `sft`, the model
    learns the gold, and `on_oracle` it does so from the oracle view, which makes it a teacher. By default the
    steps make one pass over the cases. The same call again resumes a run that was stopped.

    Unless `force`, it raises `NotBetterError` if the teacher is not clearly better than the model, or if the
    model ends worse on the held-out cases.
    """
    sizes = {"steps": steps, "batch_size": batch_size, "max_tokens": max_tokens, "max_length": max_length}
    _check(
        method,
        teacher,
        learning_rate,
        on_oracle,
        **sizes,
        lora_rank=lora_rank,
        check_cases=check_cases,
        seed=seed,
    )
    with needing_extra("train", "Training", "PyTorch, Transformers, PEFT and Accelerate"):
        from toolglass.training.fitting.examples import encoder_for
        from toolglass.training.fitting.run import Run, accelerating
    folder, model, teacher = Path(output), os.fspath(model), os.fspath(teacher) if teacher else None
    with accelerating(batch_size) as accelerator:
        monitor = monitor if accelerator.is_main_process else SILENT
        record = read_record(folder)
        files = [read_triple_file(path, monitor) for path in (triples, validation) if path is not None]
        files[0].keep_out_basics()
        for file in files if on_oracle else ():
            file.read_the_oracle_view()
        encoder = encoder_for(model, teacher, method, max_tokens, max_length, thinking=thinking)
        examples, *held_out = (_encoded(file, encoder, monitor) for file in files)
        if held_out:
            checked = _sample(held_out[0], check_cases)
        else:
            examples, checked = _held_out(examples, check_cases, monitor)
        used = files[0].triples = [example.triple for example in examples]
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
            on_oracle=on_oracle,
        )
        if record is None or (record.recipe != recipe and has_no_steps(folder, record)):
            record = Record(recipe)
        check_same_run(folder, record.recipe, recipe)
        warnings = list(data_warnings(used, files[1].triples if held_out else (), method))
        if record.finished:
            monitor.note(f"{folder} holds this run already, finished.")
        else:
            monitor.note(_plan_words(recipe, used, accelerator.device.type, accelerator.num_processes))
            for warning in warnings:
                monitor.note(warning)
            try:
                run = Run(record, folder, encoder, accelerator, monitor)
                _run_through_the_gates(run, record, examples, checked, monitor, force=force)
            except KeyboardInterrupt:
                raise Interrupted(_result(folder, record, files, warnings)) from None
            except NotBetterError as error:
                error.result = _result(folder, record, files, warnings)
                raise
    for doubt in gates.doubts(record.scores):
        monitor.note(doubt)
    if (worse := gates.worse_result(record.scores)) and not force:  # it was finished by force
        raise NotBetterError(worse, result=_result(folder, record, files, warnings))
    return _result(folder, record, files, warnings)
