"""Measures a model on a few cases, before and after training."""

from collections.abc import Sequence

import torch
from accelerate import Accelerator
from torch.nn import Module

from toolglass.training.fitting.models import replies
from toolglass.training.fitting.template import Template, Tokens
from toolglass.training.recipe import Recipe
from toolglass.training.scoring import TrainScore, is_right
from toolglass.util.batches import batched
from toolglass.util.monitor import Advance
from toolglass_adapters.formats.gold import Gold


def measure(
    model: Module,
    template: Template,
    cases: Sequence[tuple[Tokens, Gold]],
    recipe: Recipe,
    accelerator: Accelerator,
    advance: Advance,
) -> TrainScore:
    """Each process takes its share of the cases, in batches of like length, which waste least on padding."""
    processes, right, done = accelerator.num_processes, 0, 0
    ours = sorted(cases, key=lambda case: len(case[0]))[accelerator.process_index :: processes]
    for batch in batched(ours, recipe.batch_size // processes):
        answers = replies(model, template, [prompt for prompt, _ in batch], recipe.max_tokens, sampled=False)
        for reply, (_, gold) in zip(answers, batch, strict=True):
            right += is_right(template.text_of(reply), gold, is_cut=reply[-1] not in template.end_tokens)
        advance(min(done := done + len(batch) * processes, len(cases)))
    return TrainScore(
        int(accelerator.reduce(torch.tensor(right, device=accelerator.device), "sum")), len(cases)
    )
