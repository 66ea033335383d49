"""Says why a page's filters may find nothing."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches

from toolglass.analysis.reports.summary import no_such_run
from toolglass.util.text import first_few
from toolglass.web.params import Scope


def _unknown(run: str, known: Sequence[str]) -> str:
    alike = get_close_matches(run, known, n=1)
    others = f" The latest runs are {first_few(known, 5)}." if known else ""
    return no_such_run([run]) + (f" Did you mean `{alike[0]}`?" if alike else others)


def hints_for(query: Scope, names: Mapping[str, Sequence[str]], unknown_runs: Sequence[str]) -> Iterator[str]:
    """`names` has the latest runs, models and channels."""
    for key, known in names.items():
        folded = {"".join(name.split()).casefold(): name for name in known}
        for given in getattr(query, key):
            if given not in known and (meant := folded.get("".join(given.split()).casefold())):
                yield f"A {key}'s name must match in capitals and spaces too. Did you mean `{meant}`?"
            elif key == "run" and given in unknown_runs:
                yield _unknown(given, known)
    filters = query.filters()
    if filters.since_us is None or filters.until_us is None:
        return
    if filters.since_us == filters.until_us:
        yield "Until is the first moment that is left out. For one whole day, give the next day as Until."
    elif filters.since_us > filters.until_us:
        yield "Since is later than Until, so nothing can match. Swap the two."
