import os
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import toolglass
from toolglass.cli.endings import exit_for_bad_cases, sent
from toolglass.cli.progress import TERMINAL, note
from toolglass.util import defaults
from toolglass.util.text import count

if TYPE_CHECKING:
    from toolglass.training.operation import TrainResult


class MethodChoice(StrEnum):
    OPD = "opd"
    SFT = "sft"
    SEQKD = "seqkd"
    OFFPOLICY = "offpolicy"


def _show(done: "TrainResult") -> None:
    if os.environ.get("RANK", "0") == "0":  # of the processes of `accelerate launch`, one speaks
        worse = f", and the model is worse than before: it has {done.trained}" if done.is_worse else ""
        note(f"Trained for {count(len(done.losses), 'step')}{worse}. The merged model is in {done.output}")


def train(
    triples: Annotated[
        Path,
        typer.Argument(metavar="TRIPLES", help="A file from `pollute` or `export`, with --format triples."),
    ],
    model: Annotated[
        str, typer.Option(metavar="NAME", help="A Transformers model: a folder, or a hub name.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="A new folder, or that of a run to resume.")
    ],
    method: Annotated[
        MethodChoice,
        typer.Option(
            help="`sft` learns from the gold, and the others from a teacher that sees the oracle view."
        ),
    ] = MethodChoice.OPD,
    teacher: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="A model with the same vocabulary.  [default: the untrained model]"
        ),
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, help="Updates of the weights.  [default: one pass over the cases]")
    ] = None,
    batch_size: Annotated[
        int, typer.Option(min=1, help="Cases in a step, over all processes.")
    ] = defaults.BATCH_SIZE,
    learning_rate: Annotated[
        float | None,
        typer.Option(
            help=f"At its peak.  [default: {defaults.LORA_LEARNING_RATE}, or "
            f"{defaults.FULL_LEARNING_RATE} without LoRA]"
        ),
    ] = None,
    lora_rank: Annotated[
        int, typer.Option(min=0, help="The adapter's rank. 0 trains every weight.")
    ] = defaults.LORA_RANK,
    max_tokens: Annotated[
        int, typer.Option(min=1, help="The longest reply that is sampled.")
    ] = defaults.REPLY_TOKENS,
    max_length: Annotated[
        int | None,
        typer.Option(
            min=1, help="Skip cases with more tokens, the reply's included.  [default: the context]"
        ),
    ] = None,
    thinking: Annotated[
        bool, typer.Option("--thinking", help="Turn reasoning on, in templates that have a switch for it.")
    ] = False,
    validation: Annotated[
        Path | None,
        typer.Option(metavar="TRIPLES", help="Triples to measure on.  [default: some that it holds out]"),
    ] = None,
    check_cases: Annotated[
        int, typer.Option(min=0, help="How many cases to measure on. 0 checks nothing.")
    ] = defaults.CHECK_CASES,
    seed: Annotated[
        int, typer.Option(min=0, help="Fixes the order, the samples and the adapter.")
    ] = defaults.SEED,
    on_oracle: Annotated[
        bool, typer.Option("--on-oracle", help="With `sft`, learn from the oracle view, to make a teacher.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Go on with a weak teacher, and write a model that ends worse.")
    ] = False,
) -> None:
    """Train a model to see past misleading history. Needs the `train` extra.

    The exit status is 1 if the teacher is not clearly better than the model, or if the model ends worse.
    """
    done = sent(
        lambda: toolglass.train(
            triples,
            model=model,
            output=output,
            method=method.value,
            teacher=teacher,
            steps=steps,
            batch_size=batch_size,
            learning_rate=learning_rate,
            lora_rank=lora_rank,
            max_tokens=max_tokens,
            max_length=max_length,
            thinking=thinking,
            validation=validation,
            check_cases=check_cases,
            seed=seed,
            on_oracle=on_oracle,
            force=force,
            monitor=TERMINAL,
        ),
        _show,
        lambda _: "run the same command again.",
    )
    exit_for_bad_cases(done.bad_lines)
    raise typer.Exit(1 if done.is_worse else 0)
