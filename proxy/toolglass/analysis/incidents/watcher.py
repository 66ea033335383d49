"""Follows episodes in the order of time, and opens and ends incidents."""

from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import NamedTuple, TypeAlias

from toolglass.analysis.incidents.scopes import Scope, scopes_of
from toolglass.analysis.stats import rises
from toolglass.analysis.stats.rises import Rise, Share

Source: TypeAlias = tuple[str | None, ...]
"""An exchange's model, upstream, replica, client and harness."""

_STARTS_KEPT = 256
_ANY_WINDOW = range(3, rises.WINDOWS[-1] + 1)
_PRICE_OF_A_NAME = 2.0  # in evidence, since of many narrow scopes one looks worse by chance
_STILL_NEW = 100  # episodes
_IDLE_US, _IDLE_EPISODES = 15 * 60 * 10**6, 100


class Seen(NamedTuple):
    """One exchange."""

    at_us: int
    episode: str
    cause: str | None
    source: Source


@dataclass(slots=True)
class Failures:
    """The latest episodes of a scope that failed of one cause."""

    latest: list[tuple[int, int]] = field(default_factory=list)
    """Each one's place among the scope's episodes, and when it failed."""
    first: int = 0
    """The place of the last one that has been forgotten."""
    explained: int = 0
    """The episodes that belong to incidents. They have no place, so that the usual rate is without them."""
    cleared_us: int = 0
    suspect: str | None = None
    """The scope that last explained a rise best. Only the scope of all traffic keeps it."""


@dataclass(slots=True)
class Watch:
    """What is kept for one scope."""

    episodes: int = 0
    starts: list[int] = field(default_factory=list)
    """When the latest episodes began."""
    causes: dict[str, Failures] = field(default_factory=dict)

    def failures(self, cause: str) -> Failures:
        return self.causes.get(cause) or self.causes.setdefault(cause, Failures())

    def rise(
        self, cause: str, windows: Iterable[int] = rises.WINDOWS, usual: Share | None = None
    ) -> Rise | None:
        own = self.failures(cause)
        return rises.likeliest_rise(own.latest, own.first, self.episodes - own.explained, windows, usual)

    def trim(self) -> None:
        del self.starts[:-_STARTS_KEPT]


@dataclass(slots=True)
class Course:
    """How one incident has gone so far."""

    id: str
    cause: str
    scope: Scope
    started_us: int
    found_us: int
    before: Share
    since: Share
    latest: Share
    """The episodes after `since`, while they look sound."""
    last_us: int
    """When the scope last had an exchange."""
    calm_us: int = 0
    """When `latest` began."""
    lag_us: int = 0
    """The longest that an episode has taken to fail."""
    settled_us: int = 0
    """When `latest` became enough to end it."""
    elsewhere: int = 0
    """The episodes of other scopes since `last_us`."""
    ended_us: int | None = None
    has_no_traffic: bool = False

    def add(self, at_us: int, share: Share) -> None:
        self.calm_us = at_us if self.latest == Share() else self.calm_us
        self.latest = self.latest.plus(share)
        evidence = rises.evidence_of_an_end(self.before, self.since, self.latest)
        if evidence <= 0:
            self.since, self.latest = self.since.plus(self.latest), Share()
        self.settled_us = 0 if evidence < rises.TO_END else self.settled_us or at_us
        if self.settled_us and at_us >= self.settled_us + self.lag_us:  # those in flight could still fail
            self.ended_us = self.calm_us

    def add_elsewhere(self, at_us: int) -> None:
        """A replica or model that is taken out of service sends no sound episodes."""
        self.elsewhere += 1
        if self.elsewhere >= _IDLE_EPISODES and at_us - self.last_us >= _IDLE_US:
            self.ended_us, self.has_no_traffic = self.last_us, True


def _new_scopes(source: Source, known: Sequence[Source]) -> Sequence[Scope]:
    scopes = scopes_of(source)
    return [one for one in scopes if not any(map(one.holds, known))] if known else scopes


class Watcher:
    """An episode counts once in each scope, and fails there at most once of each cause."""

    def __init__(self, watches: dict[Scope, Watch], courses: list[Course]) -> None:
        self.watches, self.courses = defaultdict(Watch, watches), courses
        self._open = [one for one in courses if one.ended_us is None]
        self._began: dict[str, int] = {}
        self._sources = defaultdict[object, list[Source]](list)  # by episode, and by episode and cause

    def recall(self, earlier: Iterable[Seen]) -> None:
        """Notes exchanges that have been counted already, of episodes that go on."""
        for at_us, episode, cause, source in earlier:
            self._began[episode] = min(at_us, self._began.get(episode, at_us))
            self._sources[episode].append(source)
            if cause:
                self._sources[episode, cause].append(source)

    def add(self, exchanges: Iterable[Seen]) -> None:
        for at_us, episode, cause, source in exchanges:
            began_us = self._began.setdefault(episode, at_us)
            if source not in (known := self._sources[episode]):
                self._count(at_us, source, _new_scopes(source, known))
                known.append(source)
            if cause and source not in (known := self._sources[episode, cause]):
                self._fail(Seen(at_us, episode, cause, source), cause, began_us, _new_scopes(source, known))
                known.append(source)
            for course in self._open:
                if course.scope.holds(source):
                    course.last_us, course.elsewhere = max(at_us, course.last_us), 0

    def _count(self, at_us: int, source: Source, scopes: Sequence[Scope]) -> None:
        watches = [self.watches[scope] for scope in scopes]
        for watch in watches:
            watch.episodes += 1
            watch.starts.append(at_us)
        if not self._open:
            return
        for cause in {one.cause for one in self._open if one.scope.holds(source)}:
            for watch in watches:
                watch.failures(cause).explained += 1
        for course in self._open:
            if not course.scope.holds(source):
                course.add_elsewhere(at_us)
            elif course.scope in scopes:
                course.add(at_us, Share(0, 1))
        self._open = [one for one in self._open if one.ended_us is None]

    def _fail(self, seen: Seen, cause: str, began_us: int, scopes: Sequence[Scope]) -> None:
        if explaining := [one for one in self._open if one.cause == cause and one.scope.holds(seen.source)]:
            for course in (one for one in explaining if one.scope in scopes):
                course.lag_us = max(course.lag_us, min(seen.at_us - began_us, _IDLE_US))
                course.add(seen.at_us, Share(1, 0))
            self._open = [one for one in self._open if one.ended_us is None]
            return
        found = []
        for scope in scopes:
            watch = self.watches[scope]
            own = self._cleared(watch.failures(cause), cause)
            # It takes its episode's place, or episodes that run side by side would seem to fail in a row.
            younger = min(_STARTS_KEPT, len(watch.starts) - bisect_right(watch.starts, began_us))
            insort(own.latest, (max(own.first, watch.episodes - own.explained - younger), seen.at_us))
            if len(own.latest) > rises.FAILURES_KEPT:
                own.first = own.latest.pop(0)[0]
            if (rise := watch.rise(cause)) and rise.evidence >= rises.TO_OPEN:
                found.append(rise)
        if found:
            self._open_one(seen, cause, max(found).before)

    def _cleared(self, own: Failures, cause: str) -> Failures:
        """The failures that opened an incident are no evidence of another, in whichever scope."""
        for course in self.courses:
            if course.found_us > own.cleared_us and course.cause == cause:
                own.latest = [one for one in own.latest if not course.started_us <= one[1] <= course.found_us]
                own.cleared_us = course.found_us
        return own

    def _open_one(self, seen: Seen, cause: str, usual: Share) -> None:
        """In the scope that explains the failures best. A new replica or model has no past of its own."""
        tried = ((self.watches[one].rise(cause, _ANY_WINDOW, usual), one) for one in scopes_of(seen.source))
        rise, scope = max(
            ((rise, scope) for rise, scope in tried if rise),
            key=lambda pair: rises.fit_of(pair[0], usual) - _PRICE_OF_A_NAME * len(pair[1].names),
        )
        overall = self.watches[Scope()].failures(cause)
        # One failure can be a chance one from elsewhere, so the next has to point to the same scope.
        if overall.suspect != str(scope):
            overall.suspect = str(scope)
            return
        overall.suspect = None
        failures = self.watches[scope].failures(cause).latest[-rise.since.failed :]
        started_us, now_us = min(at_us for _, at_us in failures), max(at_us for _, at_us in failures)
        for course in self._open:
            if course.cause == cause and scope.holds(course.scope) and course.since.episodes <= _STILL_NEW:
                course.scope, course.found_us, course.before = scope, now_us, rise.before
                course.since, course.latest = course.since.plus(course.latest).plus(rise.since), Share()
                return
        name = f"{started_us:013x}{sha256(ascii((cause, tuple(scope))).encode()).hexdigest()[:11]}"
        course = Course(name, cause, scope, started_us, now_us, rise.before, rise.since, Share(), now_us)
        self.courses.append(course)
        self._open.append(course)
