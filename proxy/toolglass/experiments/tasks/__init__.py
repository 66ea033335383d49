"""Executable tasks, generated from a seed. Their tools live in memory, and touch nothing real."""

from collections.abc import Callable
from random import Random

from toolglass.experiments.tasks.hops import hops_task
from toolglass.experiments.tasks.paper import aggregate_task, chain_task
from toolglass.experiments.tasks.task import Shape, Task

__all__ = ["GENERATORS", "Shape", "Task", "generate", "of_seed"]

GENERATORS: dict[str, Callable[[int, Random, Shape], Task]] = {
    "aggregate": aggregate_task,
    "chain": chain_task,
    "hops": hops_task,
}


def generate(suite: str, number: int, seed: int, shape: Shape) -> list[Task]:
    """So many tasks of one kind. A task does not depend on how many others there are."""
    tasks = [GENERATORS[suite](index, Random(f"{suite} {seed} {index}"), shape) for index in range(number)]
    for index, task in enumerate(tasks, 1):
        task.case.id, task.case.suite = f"{suite}-{seed}-{index}", suite
    return tasks


def of_seed(suite: str, seed: int, number: int) -> list[Task]:
    """The tasks of one seed of the paper's experiment. Their sizes take turns from one seed to the next."""
    tasks = [
        GENERATORS[suite](seed + index, Random(f"{suite} {seed} {index}"), Shape()) for index in range(number)
    ]
    for index, task in enumerate(tasks, 1):
        task.case.id, task.case.suite = f"{suite}-seed{seed}-{index}", suite
        task.case.tags["seed"] = str(seed)
    return tasks
