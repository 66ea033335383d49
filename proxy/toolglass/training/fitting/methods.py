"""The two methods. Each gives the losses of a batch one at a time, so that memory holds only one case."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from torch import Tensor
from torch.nn import Module

from toolglass.training.fitting.examples import Example
from toolglass.training.fitting.losses import cross_entropy, reverse_kl
from toolglass.training.fitting.models import Teacher, replies, reply_logits
from toolglass.training.fitting.template import Template, Tokens

Loss: TypeAlias = Callable[[Module], Tensor]
"""Works out the loss of one case. It takes the student, as wrapped for several processes."""
Losses: TypeAlias = Callable[[Sequence[Example]], list[Loss]]


def _gold_loss(example: Example, student: Module) -> Tensor:
    return cross_entropy(reply_logits(student, example.prompt, example.gold_reply), example.gold_reply)


def sft_losses(batch: Sequence[Example]) -> list[Loss]:
    return [partial(_gold_loss, example) for example in batch]


def _distillation_loss(teacher: Teacher, example: Example, reply: Tokens, student: Module) -> Tensor:
    with teacher.frozen() as model:
        target = reply_logits(model, example.oracle_prompt, reply)
    return reverse_kl(reply_logits(student, example.prompt, reply), target)


def opd_losses(
    student: Module, template: Template, teacher: Teacher, max_tokens: int, batch: Sequence[Example]
) -> list[Loss]:
    """The student replies to the polluted view, and the teacher scores that reply on the oracle view."""
    padding_only = range(teacher.template.logit_count, template.logit_count)
    prompts = [example.prompt for example in batch]
    sampled = replies(student, template, prompts, max_tokens, sampled=True, never=padding_only)
    return [partial(_distillation_loss, teacher, *both) for both in zip(batch, sampled, strict=True)]
