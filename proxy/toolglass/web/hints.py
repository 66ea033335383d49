"""Says why a page's filters may find nothing."""

from collections.abc import Iterator, Mapping, Sequence

from toolglass.web.params import Scope


def hints_for(query: Scope, names: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """`names` has the latest runs, models and channels."""
    for key, known in names.items():
        folded = {"".join(name.split()).casefold(): name for name in known}
        for given in getattr(query, key):
            if given not in known and (meant := folded.get("".join(given.split()).casefold())):
                yield f"A {key}'s name must match in capitals and spaces too. Did you mean `{meant}`?"
    filters = query.filters()
    if filters.since_us is None or filters.until_us is None:
        return
    if filters.since_us == filters.until_us:
        yield "Until is the first moment that is left out. For one whole day, give the next day as Until."
    elif filters.since_us > filters.until_us:
        yield "Since is later than Until, so nothing can match. Swap the two."
