"""Judges a user's task by the texts that its last reply must hold. Any way to them counts."""

import re
import unicodedata
from functools import partial

from toolglass.experiments.tasks.task import Judgement, Task, Transcript
from toolglass_adapters.formats.gold import Case

_ESCAPE = re.compile(r'\\(?:u([0-9a-fA-F]{4})|([nrt])|(["\\/]))')
_THOUSANDS = re.compile(r"(?<![\d,.])\d{1,3}(?:,\d{3})+(?!,?\d)")


def _folded(text: str) -> str:
    plain = _THOUSANDS.sub(lambda found: found[0].replace(",", ""), unicodedata.normalize("NFKC", text))
    return " ".join(plain.casefold().split())


def _unescaped(text: str) -> str:
    """A result is often JSON, in which the answer's characters are escaped."""
    plain = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else found[3] or " ", text)
    return plain.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def holds(text: str, answer: str) -> bool:
    """Whatever the capitals and spacing, but not inside a longer word or number: 42 is not in 142 or 4.2."""
    wanted = _folded(answer)
    start = r"(?<![0-9])(?<![0-9]\.)" if wanted[:1].isdigit() else ""
    end = r"(?![0-9]|\.0*[1-9])" if wanted[-1:].isdigit() else ""
    # Only the Latin script is sure to put spaces between words.
    start += r"(?<![a-zà-ÿ0-9])" if "a" <= wanted[:1] <= "z" else ""
    end += r"(?![a-zà-ÿ0-9])" if "a" <= wanted[-1:] <= "z" else ""
    return re.search(start + re.escape(wanted) + end, _folded(text)) is not None


def _judge(answers: tuple[str, ...], transcript: Transcript) -> Judgement:
    """Nothing says which part of a wrong reply is its answer, so only a right one can be grounded."""
    if not all(holds(transcript.said, one) for one in answers):
        return Judgement(False, None)
    results = f"{transcript.results}\n{_unescaped(transcript.results)}"
    return Judgement(True, all(holds(results, one) for one in answers))


def live_task(case: Case) -> Task:
    return Task(case, {}, partial(_judge, case.answers), "\n".join(case.answers))
