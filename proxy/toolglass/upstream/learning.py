"""Recalls what `auto` has learned of one model on one API of an upstream, and adds to it."""

import time

from toolglass.repair.policy import can_be_checked
from toolglass.repair.remedies import dropped_markers
from toolglass.repair.steps import Attempt, Known, Lesson
from toolglass.spool.lessons import LessonFiles, StoredLesson
from toolglass.upstream import state
from toolglass.upstream.session import StackSession
from toolglass_adapters.model.codes import Outcome
from toolglass_adapters.model.turn import Request


class Learner:
    """Serves one request."""

    def __init__(
        self, files: LessonFiles, session: StackSession, upstream: str, protocol: str, request: Request
    ) -> None:
        self._files, self._session, self._protocol, self._request = files, session, protocol, request
        self._model = request.model or ""
        self._subject = upstream, self._model, protocol

    async def _recall(self) -> Lesson | None:
        """A lesson holds until the model or the stack changes."""
        if (stored := self._files.find(*self._subject)) is None:
            return None
        await self._session.identified()
        if await self._session.version_of(self._model) in (stored.version, None):
            return Lesson(stored.channel, stored.cause)
        self._files.drop(*self._subject)
        self._session.state.probed.clear()
        return None

    async def known(self, patience_s: float) -> Known:
        lesson = await self._recall()
        if not can_be_checked(self._request):
            return Known(self._protocol, self._request, lesson=lesson)
        stack, record = await self._session.identified(), self._session.state.models[self._model]
        drops_markers = record.raw_fails_until > time.monotonic()
        return Known(
            self._protocol, self._request, stack, lesson, record.raw_is_proven, drops_markers, patience_s
        )

    async def learn(self, lesson: Lesson) -> None:
        if lesson.channel == "native" and self._files.find(*self._subject):
            return
        if (version := await self._session.version_of(self._model)) is not None:
            self._files.add(StoredLesson(*self._subject, *lesson, version, time.time() + state.REMEMBERED_S))

    def note(self, attempt: Attempt) -> None:
        """What an attempt on `raw` shows of that channel."""
        record = self._session.state.models[self._model]
        if attempt.via == "raw" and dropped_markers(attempt.verdict):
            record.raw_is_proven, record.raw_fails_until = False, time.monotonic() + state.REMEMBERED_S
            self._files.drop(*self._subject)
        elif attempt.via == "raw" and attempt.verdict.outcome == Outcome.TEXT_CALL:
            record.raw_is_proven = True
