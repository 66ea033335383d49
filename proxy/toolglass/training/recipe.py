"""What decides a training run's result."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

Method: TypeAlias = Literal["opd", "sft", "seqkd", "offpolicy"]
_WARM_UP_SHARE = 0.1


@dataclass(frozen=True, slots=True)
class Recipe:
    """Most fields have the names of `train`'s parameters. A run is resumed only with the same values."""

    triples: str
    """The digest of those that are trained on."""
    model: str
    method: Method
    teacher: str | None
    steps: int
    batch_size: int
    learning_rate: float
    lora_rank: int
    """With 0, every weight is trained."""
    max_tokens: int
    thinking: bool
    seed: int
    checked: str
    """The digest of the triples that are measured on."""
    on_oracle: bool = False

    def learning_rate_at(self, step: int) -> float:
        """It rises over the first tenth of the steps, and then falls. Steps count from 0."""
        warm_up = math.ceil(self.steps * _WARM_UP_SHARE)
        return self.learning_rate * min(
            (step + 1) / warm_up, (self.steps - step) / (self.steps - warm_up + 1)
        )
