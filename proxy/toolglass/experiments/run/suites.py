"""Loads what a run sends: the cases of suite files, and generated tasks."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from toolglass.analysis.stats.sampling import Budget, stratified
from toolglass.errors import ToolglassError
from toolglass.experiments.run.plan import Plan
from toolglass.experiments.tasks import GENERATORS, Shape, Task, generate
from toolglass.recorder.files import OnBadLine, load_suite
from toolglass_adapters.formats.gold import Case
from toolglass_adapters.formats.suites import write_case
from toolglass_adapters.wire.jsonio import dumps

BUILT_IN = {"basics": Path(__file__).with_name("basics.jsonl")}
_HASHED_TASKS = 40
"""Asking for more or fewer tasks does not make it another suite."""


class Item(NamedTuple):
    case: Case
    task: Task | None = None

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


def _load(name: str, plan: Plan, on_bad_line: OnBadLine) -> Suite:
    if name in GENERATORS and not Path(name).is_file():
        seed = plan.task_seed if plan.task_seed is not None else plan.seed or 0
        tasks = generate(name, max(plan.tasks, _HASHED_TASKS), seed, Shape(plan.hops, plan.pools))
        items, whole = (
            [Item(one.case, one) for one in tasks[: plan.tasks]],
            [one.case for one in tasks[:_HASHED_TASKS]],
        )
    else:
        whole = load_suite(suite_path(name), plan.answers, on_bad_line)
        items = [Item(case) for case in whole]
    digest = sha256(b"".join(sorted(dumps(write_case(case), sort_keys=True) for case in whole))).hexdigest()[
        :16
    ]
    return Suite(
        items[0].case.suite, digest, [item for item in items if _has_tags(item.case, plan.tags)][: plan.limit]
    )


def load_suites(plan: Plan, complaints: Callable[[str], OnBadLine]) -> list[Suite]:
    suites = [_load(name, plan, complaints(name)) for name in dict.fromkeys(plan.suites)]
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
