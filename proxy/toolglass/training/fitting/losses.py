"""The loss of one reply. Logits have a row for each of its tokens: the prediction of that token."""

import torch
from torch import Tensor
from torch.nn import functional

from toolglass.training.fitting.template import Tokens


def reverse_kl(student: Tensor, teacher: Tensor) -> Tensor:
    """The mean over the reply's tokens of KL(student ‖ teacher), each over the whole vocabulary."""
    width = min(student.shape[-1], teacher.shape[-1])  # any further columns are padding, and no tokens
    ours, theirs = (logits[:, :width].float().log_softmax(-1) for logits in (student, teacher.detach()))
    return (ours.exp() * (ours - theirs)).sum(-1).mean()


def cross_entropy(student: Tensor, reply: Tokens) -> Tensor:
    return functional.cross_entropy(student.float(), torch.tensor(reply, device=student.device))
