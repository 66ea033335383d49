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
    processes, right, done = accelerator.num_processes, torch.zeros(len(cases), dtype=torch.long), 0
    ours = sorted(range(len(cases)), key=lambda n: len(cases[n][0]))[accelerator.process_index :: processes]
    for batch in batched(ours, recipe.batch_size // processes):
        answers = replies(model, template, [cases[n][0] for n in batch], recipe.max_tokens, sampled=False)
        for n, reply in zip(batch, answers, strict=True):
            right[n] = is_right(
                template.text_of(reply), cases[n][1], is_cut=reply[-1] not in template.end_tokens
            )
        advance(min(done := done + len(batch) * processes, len(cases)))
    marks = accelerator.reduce(right.to(accelerator.device), "sum").bool().tolist()
    calling, holding_back = (
        [mark for mark, (_, gold) in zip(marks, cases, strict=True) if bool(gold.calls) == wants_a_call]
        for wants_a_call in (True, False)
    )
    return TrainScore(sum(marks), len(cases), calling, holding_back)
