"""The triples of a run: reading them, and what is said of them."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path

from toolglass.api.bad_lines import BadLine, BadLines
from toolglass.errors import ToolglassError
from toolglass.recorder.files import load_triples
from toolglass.training.conversation import STOCK_REPLY
from toolglass.training.data.basics import is_from_basics
from toolglass.training.data.splitting import user_turns
from toolglass.training.recipe import Method
from toolglass.util.files import FilePath
from toolglass.util.monitor import Monitor
from toolglass.util.text import count
from toolglass_adapters.formats.triples import Triple, write_triple
from toolglass_adapters.wire.jsonio import dumps


@dataclass(slots=True)
class TripleFile:
    name: str
    triples: list[Triple]
    bad_lines: list[BadLine]
    skipped: Counter[str]
    """By cause."""

    def keep(self, usable: list[Triple], skipped: Counter[str]) -> None:
        self.triples = usable
        self.skipped += skipped
        if not usable:
            causes = "; ".join(f"{number:,} because {cause}" for cause, number in self.skipped.most_common(3))
            raise ToolglassError(f"every triple of {self.name} is skipped: {causes}")

    def keep_out_basics(self) -> None:
        others = [triple for triple in self.triples if not is_from_basics(triple)]
        self.keep(others, Counter({"`basics` is kept for testing": len(self.triples) - len(others)}))

    def read_the_oracle_view(self) -> None:
        """For tuning a teacher."""
        self.triples = [replace(triple, polluted=triple.oracle) for triple in self.triples]

    def skip_notes(self) -> Iterator[str]:
        for cause, number in self.skipped.most_common():
            yield f"{self.name}: skipped {count(number, 'triple')}, because {cause}."


def read_triple_file(path: FilePath, monitor: Monitor) -> TripleFile:
    bad = BadLines(path, monitor)
    return TripleFile(os.fspath(path), load_triples(Path(path), bad), bad.found, Counter())


def digest_of(triples: Iterable[Triple]) -> str:
    digest = sha256()
    for triple in triples:
        digest.update(dumps(write_triple(triple)))
    return digest.hexdigest()[:16]


def case_count(triples: Iterable[Triple]) -> int:
    return len({triple.pair for triple in triples})


def _intervention_tells_the_gold(triples: Sequence[Triple]) -> bool:
    kinds = {(triple.intervention, bool(triple.gold.calls)) for triple in triples}
    return len({intervention for intervention, _ in kinds}) == len(kinds)


def data_warnings(triples: Sequence[Triple], validation: Sequence[Triple], method: Method) -> Iterator[str]:
    """What about the triples may teach the wrong thing, or flatter the result."""
    wanting_none = [triple for triple in triples if not triple.gold.calls]
    if len(wanting_none) in (0, len(triples)):
        every, habit = ("No", "never") if wanting_none else ("Every", "always")
        yield f"{every} case wants a call, so the model may learn to {habit} call."
    elif _intervention_tells_the_gold(triples):
        yield (
            "The kind of misleading history tells whether a case wants a call, so the model may learn that "
            "and score too well. Write the triples without `--no-crossed`."
        )
    if method == "sft" and (wordless := case_count(one for one in wanting_none if not one.gold.reply)):
        yield f'The gold of {count(wordless, "case")} has no call or `reply`, so it teaches "{STOCK_REPLY}"'
    trained = {user_turns(triple.oracle) for triple in triples}
    if shared := case_count(triple for triple in validation if user_turns(triple.oracle) in trained):
        yield f"The validation triples share {count(shared, 'case')} with those that are trained on."
