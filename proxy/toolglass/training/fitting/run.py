"""A training run, from loading the models to saving the result."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from torch.nn import Module

from toolglass.errors import Option, ToolglassError
from toolglass.training.fitting.examples import Example, ExampleEncoder
from toolglass.training.fitting.measuring import measure
from toolglass.training.fitting.methods import Losses, distillation_losses, sft_losses
from toolglass.training.fitting.models import Teacher, load_student, load_teacher
from toolglass.training.fitting.saving import save_model
from toolglass.training.fitting.trainer import Trainer
from toolglass.training.folder import CHECKPOINT, Record, write_record
from toolglass.util.monitor import Monitor


@contextmanager
def accelerating(batch_size: int) -> Iterator[Accelerator]:
    """Takes the GPU if there is one, and joins the other processes of `accelerate launch`."""
    # A mixture of experts leaves some weights unused by each case.
    unused = DistributedDataParallelKwargs(find_unused_parameters=True)
    accelerator = Accelerator(
        cpu=not torch.accelerator.is_available(), mixed_precision="no", kwargs_handlers=[unused]
    )
    if batch_size % accelerator.num_processes:
        raise ToolglassError(
            Option("batch_size"), f" must be a multiple of the {accelerator.num_processes} processes"
        )
    try:
        yield accelerator
    except torch.OutOfMemoryError as error:
        raise ToolglassError(
            "the GPU ran out of memory; start again in a new folder, with a lower ",
            *(Option("max_length"), ", or if it was sampling replies, ", Option("batch_size")),
        ) from error
    accelerator.wait_for_everyone()
    accelerator.end_training()


class Run:
    def __init__(
        self,
        record: Record,
        folder: Path,
        encoder: ExampleEncoder,
        accelerator: Accelerator,
        monitor: Monitor,
    ) -> None:
        self._record, self._recipe, self._folder = record, record.recipe, folder
        self._template, self._accelerator, self._monitor = encoder.student, accelerator, monitor
        self._student = load_student(encoder.student, self._recipe, accelerator.device)
        self._teacher: Teacher | None = None
        self._losses: Losses = sft_losses
        if encoder.teacher:
            self._teacher = load_teacher(encoder.teacher, self._recipe, self._student, accelerator.device)
            self._losses = partial(
                distillation_losses, self._recipe, self._student, self._template, self._teacher
            )

    def _write_record(self) -> None:
        if self._accelerator.is_main_process:
            write_record(self._folder, self._record)

    def _measure(self, who: str, model: Module, examples: Sequence[Example]) -> None:
        """Unless the record has it from before the run was stopped."""
        if not examples:
            return
        teacher = self._teacher if who == "teacher" else None
        if who not in self._record.scores:
            cases = [(one.oracle_prompt if teacher else one.prompt, one.triple.gold) for one in examples]
            template = teacher.template if teacher else self._template
            with self._monitor.progress(f"Measuring the {who} model", len(cases)) as advance:
                score = measure(model, template, cases, self._recipe, self._accelerator, advance)
            self._record.scores[who] = score
            self._write_record()
        view = "oracle" if teacher or self._recipe.on_oracle else "polluted"
        self._monitor.note(f"On the {view} view, the {who} model has {self._record.scores[who]}.")

    def measure_the_start(self, checked: Sequence[Example]) -> None:
        """Before `train`, which loads any checkpoint into the student."""
        self._accelerator.wait_for_everyone()  # all have read the folder before one writes to it
        self._write_record()
        self._measure("student", self._student, checked)
        if self._teacher:
            with self._teacher.frozen() as model:
                self._measure("teacher", model, checked)

    def train(self, examples: Sequence[Example], checked: Sequence[Example]) -> None:
        """Takes the steps, and measures the result on the held-out examples `checked`."""
        trainer = Trainer(self._student, self._recipe, self._accelerator, self._folder / CHECKPOINT)
        self._record.losses = trainer.losses
        if trainer.losses:
            self._monitor.note(f"Resuming after step {len(trainer.losses):,}.")
        trainer.run(examples, self._losses, self._monitor)
        self._measure("trained", self._student, checked)

    def save(self) -> None:
        if self._accelerator.is_main_process:
            save_model(self._student, self._template, self._folder)
        self._record.finished = True
        self._write_record()
        if self._accelerator.is_main_process:
            (self._folder / CHECKPOINT).unlink()
