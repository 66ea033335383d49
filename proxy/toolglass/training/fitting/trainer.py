"""The steps of a run, in one process or several, and its checkpoints."""

import math
import time
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from random import Random
from statistics import fmean

import torch
from accelerate import Accelerator
from torch.nn import Module

from toolglass.errors import Option, ToolglassError
from toolglass.training.data.mixing import training_order
from toolglass.training.fitting.examples import Example
from toolglass.training.fitting.methods import Losses
from toolglass.training.recipe import Recipe
from toolglass.util.files import destination
from toolglass.util.monitor import Monitor
from toolglass.util.text import one_line

_CHECKPOINT_EVERY_S = 120
_MOST_NOTES = 50
_GRADIENT_NORM = 1.0


class Trainer:
    """A step's cases, samples and learning rate follow from the seed and the step's number alone.

    So the weights and the optimiser's state are all that a resumed run needs to equal an unbroken one.
    """

    def __init__(self, student: Module, recipe: Recipe, accelerator: Accelerator, checkpoint: Path) -> None:
        self._recipe, self._accelerator, self._checkpoint = recipe, accelerator, checkpoint
        self._weights = {name: one for name, one in student.named_parameters() if one.requires_grad}
        self._student = accelerator.prepare(student)
        self._optimizer = torch.optim.AdamW(self._weights.values(), weight_decay=0)
        self._is_updating = False
        self.losses: list[float] = []
        """One for each finished step."""
        if checkpoint.exists():
            self._resume(student)

    def _resume(self, student: Module) -> None:
        try:
            state = torch.load(self._checkpoint, map_location="cpu", weights_only=True)
        except Exception as error:  # a damaged file can fail in any way
            problem = f"cannot read {self._checkpoint}; delete it to start again: {one_line(str(error), 100)}"
            raise ToolglassError(problem) from error
        student.load_state_dict(state["weights"], strict=False)
        self._optimizer.load_state_dict(state["optimizer"])
        self.losses = state["losses"]

    def _save(self) -> None:
        # Half an update is no state to resume from.
        if self._accelerator.is_main_process and self.losses and not self._is_updating:
            weights = {name: one.detach() for name, one in self._weights.items()}
            state = {"weights": weights, "optimizer": self._optimizer.state_dict(), "losses": self.losses}
            with destination(self._checkpoint) as file:
                torch.save(state, file)

    def _step(self, batch: Sequence[Example], losses_of: Losses) -> None:
        accelerator, step = self._accelerator, len(self.losses)
        torch.manual_seed(Random(f"{self._recipe.seed} {step} {accelerator.process_index}").getrandbits(63))
        losses = losses_of(batch[accelerator.process_index :: accelerator.num_processes])
        total = torch.zeros((), device=accelerator.device)
        self._optimizer.zero_grad()
        for loss_of in losses:
            # The processes exchange their gradients once, with the last case.
            with nullcontext() if loss_of is losses[-1] else accelerator.no_sync(self._student):
                loss = loss_of(self._student) / len(losses)
                accelerator.backward(loss)
            total += loss.detach()
        mean = float(accelerator.reduce(total, "mean"))
        norm = float(accelerator.clip_grad_norm_(list(self._weights.values()), _GRADIENT_NORM))
        if not math.isfinite(mean + norm):
            raise ToolglassError(
                f"the loss or its gradient is not finite at step {step + 1}; ",
                "start again in a new folder, with a lower ",
                Option("learning_rate"),
            )
        self._optimizer.param_groups[0]["lr"] = self._recipe.learning_rate_at(step)
        self._is_updating = True
        self._optimizer.step()
        self.losses.append(mean)
        self._is_updating = False

    def run(self, examples: Sequence[Example], losses_of: Losses, monitor: Monitor) -> None:
        """Takes the steps that are left. However it ends, the checkpoint has those that it finished."""
        steps, size, first = self._recipe.steps, self._recipe.batch_size, len(self.losses)
        order = training_order([example.triple for example in examples], self._recipe.seed)
        order = islice(order, first * size, None)
        saved, steps_to_a_note = time.monotonic(), math.ceil(steps / _MOST_NOTES)
        try:
            with monitor.progress("Training", steps - first) as advance:
                for step in range(first + 1, steps + 1):
                    self._step([examples[place] for place in islice(order, size)], losses_of)
                    if time.monotonic() - saved >= _CHECKPOINT_EVERY_S:
                        self._save()
                        saved = time.monotonic()
                    if step % steps_to_a_note == 0:
                        recent = fmean(self.losses[-steps_to_a_note:])
                        monitor.note(f"Step {step:,} of {steps:,}: loss {recent:.4f}")
                    advance(step - first)
        finally:
            self._save()
