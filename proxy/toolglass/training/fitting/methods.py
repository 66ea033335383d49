"""The methods. Each gives the losses of a batch one at a time, so that memory holds only one case."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from torch import Tensor
from torch.nn import Module

from toolglass.training.fitting.examples import Example
from toolglass.training.fitting.losses import cross_entropy, reverse_kl
from toolglass.training.fitting.models import Teacher, replies, reply_logits
from toolglass.training.fitting.template import Template, Tokens
from toolglass.training.recipe import Recipe

Loss: TypeAlias = Callable[[Module], Tensor]
"""Works out the loss of one case. It takes the student, as wrapped for several processes."""
Losses: TypeAlias = Callable[[Sequence[Example]], list[Loss]]


def _imitation_loss(example: Example, reply: Tokens, student: Module) -> Tensor:
    return cross_entropy(reply_logits(student, example.prompt, reply), reply)


def sft_losses(batch: Sequence[Example]) -> list[Loss]:
    return [partial(_imitation_loss, example, example.gold_reply) for example in batch]


def _distillation_loss(teacher: Teacher, example: Example, reply: Tokens, student: Module) -> Tensor:
    with teacher.frozen() as model:
        target = reply_logits(model, example.oracle_prompt, reply)
    return reverse_kl(reply_logits(student, example.prompt, reply), target)


def _teachers_replies(
    teacher: Teacher, template: Template, max_tokens: int, batch: Sequence[Example]
) -> list[Tokens]:
    padding_only = range(template.logit_count, teacher.template.logit_count)
    with teacher.frozen() as model:
        prompts = [example.oracle_prompt for example in batch]
        return replies(model, teacher.template, prompts, max_tokens, sampled=True, never=padding_only)


def distillation_losses(
    recipe: Recipe, student: Module, template: Template, teacher: Teacher, batch: Sequence[Example]
) -> list[Loss]:
    """`opd` scores the student's own reply, `offpolicy` the teacher's, and `seqkd` copies the teacher's."""
    if recipe.method == "opd":
        padding_only = range(teacher.template.logit_count, template.logit_count)
        prompts = [example.prompt for example in batch]
        sampled = replies(student, template, prompts, recipe.max_tokens, sampled=True, never=padding_only)
    else:
        sampled = _teachers_replies(teacher, template, recipe.max_tokens, batch)
    loss = partial(_imitation_loss) if recipe.method == "seqkd" else partial(_distillation_loss, teacher)
    return [partial(loss, *both) for both in zip(batch, sampled, strict=True)]
