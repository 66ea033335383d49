"""Loads what a run sends: the cases of suite files, and generated tasks."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from toolglass.analysis.stats.sampling import Budget, stratified
from toolglass.errors import ToolglassError
from toolglass.experiments.own_tools.cases import cases_for
from toolglass.experiments.run.plan import PAPER_SEEDS, Plan
from toolglass.experiments.tasks import GENERATORS, Shape, Task, generate, of_seed
from toolglass.experiments.tasks.live import live_task
from toolglass.recorder.files import OnBadLine, load_suite
from toolglass_adapters.formats.gold import Case
from toolglass_adapters.formats.suites import write_case
from toolglass_adapters.wire.jsonio import JsonObject, dumps

BUILT_IN = {"basics": Path(__file__).with_name("basics.jsonl")}
_HASHED_TASKS = 40
"""Asking for more or fewer tasks does not make it another suite."""


class Item(NamedTuple):
    case: Case
    task: Task | None = None
    seed: int | None = None
    """For a task that belongs to one seed, with which it is also sampled."""

    @property
    def family(self) -> str:
        """The views of one original are sampled together."""
        return f"{self.case.suite}/{self.case.tags.get('pair', self.case.id)}"


class Suite(NamedTuple):
    name: str
    digest: str
    """Of all that it holds, whatever part is run."""
    items: list[Item]


def suite_path(suite: str) -> Path:
    """The file of a suite. A file of that name wins over a built-in suite."""
    return Path(suite) if Path(suite).is_file() else BUILT_IN.get(suite, Path(suite))


def _has_tags(case: Case, tags: Sequence[str]) -> bool:
    wanted = defaultdict(set)
    for name, _, value in (tag.partition("=") for tag in tags):
        wanted[name.strip()].add(value.strip())
    return all(case.tags.get(name) in values for name, values in wanted.items())


def _suite(items: list[Item], whole: Iterable[Case], plan: Plan) -> Suite:
    digest = sha256(b"".join(sorted(dumps(write_case(case), sort_keys=True) for case in whole))).hexdigest()
    chosen = [item for item in items if _has_tags(item.case, plan.tags)]
    return Suite(items[0].case.suite, digest[:16], chosen[: plan.limit])


def _of_the_paper(name: str, seeds: int, plan: Plan) -> Suite:
    """Repeats are further seeds, since the seed is the paper's unit."""
    first, each = plan.seed or 0, plan.tasks if "tasks" in plan.model_fields_set else 1
    numbers = range(first, first + seeds * plan.repeats)
    items = [Item(task.case, task, seed) for seed in numbers for task in of_seed(name, seed, each)]
    return _suite(items, (of_seed(name, seed, 1)[0].case for seed in range(first, first + seeds)), plan)


def _load(name: str, plan: Plan, tools: Sequence[JsonObject], on_bad_line: OnBadLine) -> Suite:
    if name in GENERATORS and not Path(name).is_file():
        seed = plan.task_seed if plan.task_seed is not None else plan.seed or 0
        tasks = generate(name, max(plan.tasks, _HASHED_TASKS), seed, Shape(plan.hops, plan.pools))
        items = [Item(one.case, one) for one in tasks[: plan.tasks]]
        return _suite(items, (one.case for one in tasks[:_HASHED_TASKS]), plan)
    cases = load_suite(suite_path(name), plan.answers, on_bad_line, tools, with_tasks=plan.mcp is not None)
    return _suite([Item(case, live_task(case) if case.answers else None) for case in cases], cases, plan)


def load_suites(
    plan: Plan,
    tools: Sequence[JsonObject],
    complaints: Callable[[str], OnBadLine],
    tell: Callable[[str], None],
) -> list[Suite]:
    """With no suite named, it is the one that `generate` would write for the `tools`."""
    if plan.is_the_papers:
        suites = [_of_the_paper(name, seeds, plan) for name, seeds in PAPER_SEEDS.items()]
    elif plan.suites:
        suites = [_load(name, plan, tools, complaints(name)) for name in dict.fromkeys(plan.suites)]
    else:
        cases = cases_for(tools, None, plan.task_seed or 0, tell)
        suites = [_suite(list(map(Item, cases)), cases, plan)]
    if len({suite.name for suite in suites}) < len(suites):
        raise ToolglassError("two suites have one name, up to the first dot; rename one")
    if not any(suite.items for suite in suites):
        raise ToolglassError(f"no case has the tags {', '.join(plan.tags)}")
    return suites


def sample_of(items: Sequence[Item], budget: Budget, seed: int) -> list[Item]:
    """A seeded sample of cases.

    Stratified by suite, needed tools and category, so that each of those has at least one.
    """

    def stratum(item: Item) -> str:
        tools = [] if item.task else sorted(set(item.case.gold.names))  # nearly every task has its own
        return ascii((item.case.suite, tools, item.case.tags.get("category")))

    groups = {item.family: stratum(item) for item in items}
    chosen = set(stratified(groups, budget.of(len(groups)), seed))
    return [item for item in items if item.family in chosen]


def _is_core(item: Item, core: Iterable[str]) -> bool:
    """Whether a case tests a core tool. A case that wants no call tests the tools that it offers."""
    return not set(core).isdisjoint(item.case.gold.names or item.case.gold.offered)


def with_edges_sampled(items: Sequence[Item], core: Sequence[str], budget: Budget, seed: int) -> list[Item]:
    if unknown := set(core).difference(name for item in items for name in item.case.gold.offered):
        raise ToolglassError(f"the core tool {min(unknown)!r} is offered by no case")
    edges = {
        item.family for item in sample_of([one for one in items if not _is_core(one, core)], budget, seed)
    }
    return [item for item in items if not core or _is_core(item, core) or item.family in edges]
