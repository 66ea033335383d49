"""The records, documents and tools of one `hops` task."""

import re
from functools import partial
from random import Random

from toolglass.experiments.tasks.task import STRING, Implemented, implemented
from toolglass_adapters.wire.jsonio import JsonObject

KINDS = (
    "order",
    "customer",
    "manager",
    "office",
    "landlord",
    "bank",
    "auditor",
    "insurer",
    "broker",
    "courier",
)
"""Each record links to one of the next kind, and the last kind to the first."""
ANSWER = "phone"
SEARCH, SHORTCUT = "search_documents", "dump_database"
SMALLEST_POOL, LARGEST_POOL = 8, 100

_OTHER_FIELDS = {
    "status": ("active", "paused"),
    "region": ("north", "south", "east", "west"),
    "rating": ("A", "B", "C"),
    "language": ("English", "Spanish", "Hindi"),
    "currency": ("EUR", "USD", "JPY"),
    "tier": ("gold", "silver"),
    "start_year": (2014, 2019, 2023),
    "priority": ("low", "high"),
}


def _next_kind(kind: str) -> str:
    return KINDS[(KINDS.index(kind) + 1) % len(KINDS)]


class World:
    """A chain of records, and beside it a chain of look-alikes whose ids have two digits swapped."""

    def __init__(self, rng: Random, length: int, in_documents: int | None) -> None:
        """What the record at `in_documents` leads to is in no record, but only in a document."""
        start = rng.randrange(len(KINDS))
        self._rng, self.kinds = rng, [KINDS[(start + step) % len(KINDS)] for step in range(length)]
        self.fields = [*self.kinds[1:], ANSWER]
        digits = ["".join(rng.sample("123456789", 4)) for _ in self.kinds]
        self.ids = [f"{kind[:3].upper()}-{n}" for kind, n in zip(self.kinds, digits, strict=True)]
        twins = [one[:-2] + one[-1] + one[-2] for one in self.ids]
        self._phones = [f"555-{number}" for number in rng.sample(range(1000, 10_000), 2 * length)]
        self.records: dict[str, JsonObject] = {}
        self._documents: dict[str, str] = {}
        for chain, other in ((self.ids, twins), (twins, self.ids)):
            for step, name in enumerate(chain):
                self.records[name] = record = {"id": name, ANSWER: self._phones.pop()}
                if step + 1 < length:
                    link = self.fields[step]
                    record |= {link: chain[step + 1], f"former_{link}": other[step + 1]}
                if step == in_documents:
                    self._move_to_documents(record, step)
        self.answer = self._value(self.ids[-1], ANSWER)

    def _move_to_documents(self, record: JsonObject, step: int) -> None:
        field, subject = self.fields[step], f"{self.kinds[step]} {record['id']}"
        record.pop(f"former_{field}", None)
        self._documents[record["id"]] = f"Memo: the {field} of {subject} is {record[field]}."
        record[field] = "see the documents"

    def _value(self, name: str, field: str) -> str:
        value = str(self.records[name][field])
        return self._documents[name].rpartition(" ")[2].rstrip(".") if value == "see the documents" else value

    def _record(self, arguments: JsonObject) -> JsonObject:
        return self.records.get(arguments["id"].strip().upper(), {"error": "there is no record with this id"})

    def _field(self, kind: str, field: str, arguments: JsonObject) -> JsonObject:
        record = self._record(arguments)
        if not record.get("id", "").startswith(kind[:3].upper()):
            return {"error": f"there is no {kind} with this id"}
        if field in _OTHER_FIELDS:
            return {field: Random(f"{record['id']} {field}").choice(_OTHER_FIELDS[field])}
        return {key: record[key] for key in (field, f"former_{field}") if key in record} or {field: None}

    def _search(self, arguments: JsonObject) -> JsonObject:
        """Searches the documents. Like any search it is loose, so the look-alike's document comes too."""
        asked = [sorted(number) for number in re.findall(r"\d{4}", arguments["query"])]
        return {
            "documents": sorted(text for name, text in self._documents.items() if sorted(name[-4:]) in asked)
        }

    def _everything(self, _arguments: JsonObject) -> JsonObject:
        return {"records": [self.records[name] for name in self.ids]}

    def tools(self, pool: int | str, with_shortcut: bool) -> list[Implemented]:
        """The task's tools: `few` composable ones, or a pool of so many narrow ones."""
        tools = [implemented(SEARCH, "Search the documents for an id", self._search, query=STRING)]
        if with_shortcut:
            tools.append(implemented(SHORTCUT, "Get all records at once", self._everything))
        if isinstance(pool, str):
            return [implemented("get_record", "Get a record by its id", self._record, id=STRING), *tools]
        needed = list(zip(self.kinds, self.fields, strict=True))
        every = [(kind, field) for kind in KINDS for field in (_next_kind(kind), ANSWER, *_OTHER_FIELDS)]
        others = self._rng.sample(
            [one for one in every if one not in needed], pool - len(tools) - len(needed)
        )
        tools += [
            implemented(
                f"get_{kind}_{field}",
                f"Get the {field} of the {kind} with this id",
                partial(self._field, kind, field),
                id=STRING,
            )
            for kind, field in needed + others
        ]
        self._rng.shuffle(tools)
        return tools
