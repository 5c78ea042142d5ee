"""The only writer of the state. Requests that arrive while it is busy share its next commit."""

import asyncio
import logging
import time
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import Any, TypeVar

from monitor.alerts.manager import Transition
from monitor.config.schema import Config
from monitor.core.errors import EvalmonError, StorageError
from monitor.engine.durable import DurableEngine
from monitor.events.row_errors import Receipt
from monitor.events.table import Table
from monitor.queries.snapshot import Snapshot
from monitor.runners.service import heap, receipts, submissions
from monitor.runners.service.submissions import Submission

log = logging.getLogger("evalmon")
T = TypeVar("T")
Listener = Callable[[DurableEngine, Snapshot, Sequence[Transition]], None]
"""Called after each evaluation of the rules, with the alerts that changed state."""
_TICK_SECONDS = 1.0
_MIN_TURN_SECONDS = 0.05
_MAX_GATHER_ROUNDS = 8
_MAX_GROUP_ROWS = 20_000


class Writer:
    """Does all the work on the engine and the database, one job at a time.

    The event loop hands it jobs, which run on a thread of its own.
    """

    def __init__(self, state: DurableEngine, clock: Callable[[], float] = time.time) -> None:
        self._state, self.clock = state, clock
        self._thread = ThreadPoolExecutor(1, "evalmon-writer")
        self._jobs: set[Future[Any]] = set()
        self._waiting: list[Submission] = []
        self._draining: asyncio.Task[None] | None = None
        self.directory = state.directory
        self.listeners: list[Listener] = []
        self.url: str | None = None
        """Where the service listens."""
        self._trimmed_at = 0.0
        self.catching_up = False
        """Whether a source is working through a backlog."""

    @property
    def config(self) -> Config:
        """The running config."""
        return self._state.engine.config

    @property
    def page(self) -> str | None:
        """Where people reach the live page."""
        return self.config.external_url or self.url

    @property
    def failure(self) -> str | None:
        """Why nothing can be written at present, or None if all is well."""
        return self._state.failure

    @property
    def corrupt(self) -> bool:
        """Whether the failure is corrupt data, which lasts until a restore or a repair."""
        return self._state.corrupt

    async def write(self, change: Callable[[DurableEngine], T]) -> T:
        """Run `change` on the writer's thread, and commit. If either fails, nothing is changed.

        `change` may raise an `EvalmonError` only before it has changed anything, because the engine
        is not rolled back for such an error, unless it is a `StorageError`.
        """
        return await self._on_thread(partial(self._write, change))

    async def write_alerts(self, change: Callable[[DurableEngine], T]) -> T:
        """Like `write`, for a change to `alert_store`.

        While the disk cannot be written the change is still made, in memory, so alerts go on.
        """

        def run() -> T:
            return change(self._state) if self._state.failure else self._write(change)

        return await self._on_thread(run)

    async def read(self, reader: Callable[[DurableEngine], T]) -> T:
        """Run `reader` on the writer's thread, between commits. It must change nothing."""
        return await self._on_thread(partial(reader, self._state))

    def read_at_start(self, reader: Callable[[DurableEngine], T]) -> T:
        """Like `read`, for a component that is being made: nothing runs on the thread yet."""
        return reader(self._state)

    def _on_thread(self, work: Callable[[], T]) -> "asyncio.Future[T]":
        self._jobs.add(job := self._thread.submit(work))
        job.add_done_callback(self._jobs.discard)
        return asyncio.wrap_future(job)

    def _write(self, change: Callable[[DurableEngine], T]) -> T:
        state = self._state
        if state.failure:
            raise StorageError(state.failure)
        try:
            result = change(state)
            state.commit()
        except Exception as error:
            if isinstance(error, StorageError) or not isinstance(error, EvalmonError):
                state.undo(error)
            if state.corrupt:
                raise StorageError(state.failure) from error
            raise
        return result

    async def snapshot(self, only: Collection[str] | None = None) -> Snapshot:
        """The state now, with every write that has been answered. It works on a full disk too.

        `only` names the models to include. By default it has them all.
        """

        def take() -> Snapshot:
            engine = self._state.engine
            return engine.snapshot(self.clock(), only, settle=not self._state.failure)

        return await self._on_thread(take)

    async def in_turns(self, steps: Iterator[None]) -> None:
        """Run a reader's long work on the writer's thread, a few steps at a time between commits.

        The reader gets at least half of the time. On a thread of its own, it and the writer would
        trade the interpreter's lock at every numpy call, which slows both several times over.
        """
        ended = time.monotonic()

        def turn() -> bool:
            nonlocal ended
            start = time.monotonic()
            until = start + max(_MIN_TURN_SECONDS, start - ended)
            unfinished = any(time.monotonic() > until for _ in steps)
            ended = time.monotonic()
            return unfinished

        while await self._on_thread(turn):
            pass

    def submit(
        self,
        table: Table,
        model: str | None,
        key: bytes | None,
        backfill: bool = False,
        only: tuple[str, ...] | None = None,
    ) -> "asyncio.Future[Receipt]":
        """Count a request's events. The receipt comes once they are on disk."""
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[Receipt] = loop.create_future()
        self._waiting.append(Submission(table, model, key, answer, backfill, only))
        if self._draining is None:
            self._draining = loop.create_task(self._drain())
        return answer

    async def _drain(self) -> None:
        """Count the waiting requests, a group in each commit, until none is left."""
        while self._waiting:
            await self._gather()
            # A commit is bounded, so that readers have their turn between one and the next.
            totals = list(accumulate(len(submission.table) for submission in self._waiting))
            size = max(1, bisect_right(totals, _MAX_GROUP_ROWS))
            group, self._waiting = self._waiting[:size], self._waiting[size:]
            await self._count(group)
        self._draining = None

    async def _gather(self) -> None:
        """Let requests that are already at the socket join the commit. Wait for no others."""
        for _ in range(_MAX_GATHER_ROUNDS):
            before = len(self._waiting)
            for _ in range(3):  # one turn of the loop to read a request, and more to decode it
                await asyncio.sleep(0)
            if len(self._waiting) == before:
                return

    async def _count(self, group: list[Submission]) -> None:
        """Count a group of requests in one commit, and give each its receipt or its error."""
        answers: Sequence[Receipt | Exception]

        def count(state: DurableEngine) -> Sequence[Receipt | Exception]:
            return submissions.count(state, group, self.clock())

        try:
            # Handing a little work to the thread costs more than doing it, if the thread is idle.
            if not self._jobs:
                answers = self._write(count)
            else:
                answers = await self.write(count)
        except Exception as error:
            answers = [error] * len(group)
        for submission, answer in zip(group, answers, strict=True):
            if submission.answer.cancelled():
                continue
            if isinstance(answer, Exception):
                submission.answer.set_exception(answer)
            else:
                submission.answer.set_result(answer)

    async def tick_forever(self) -> None:
        """Move the clock and evaluate the rules, traffic or not, until cancelled."""
        while True:
            wake = self.clock() + _TICK_SECONDS
            try:
                if self.failure:
                    await self._on_thread(partial(self._state.recover, self.clock()))
                wake = min(wake, await self.write_alerts(self._tick))
            except StorageError:
                pass  # already logged, and shown by readiness and in the scrape
            except Exception:
                log.exception("evaluating the rules failed")
            await asyncio.sleep(min(max(0.0, wake - self.clock()), _TICK_SECONDS))

    async def evaluate(self) -> None:
        """Evaluate the rules now, without waiting for their turn."""

        def evaluate_now(state: DurableEngine) -> None:
            state.engine.next_evaluation = state.engine.now
            self._tick(state)

        await self.write(evaluate_now)

    def _tick(self, state: DurableEngine) -> float:
        """Move the clock, tidy up, and evaluate the rules if due. Give the time to wake."""
        engine, now = state.engine, self.clock()
        engine.alerts.catching_up = self.catching_up
        if not state.failure:
            engine.advance(now)
            receipts.expire(state.database, engine.clock.confirmed)
            state.database.reclaim()
        if abs(now - self._trimmed_at) >= heap.TRIM_EVERY:
            self._trimmed_at = now
            heap.trim()
        # The next evaluation is more than an interval away only if the clock has gone back.
        if not 0 < engine.next_evaluation - now <= engine.config.evaluation_interval:
            for change in self._evaluate(state, now):
                alert = change.alert
                level = logging.WARNING if change.state == "firing" else logging.INFO
                details = alert.name, change.state, dict(alert.slice), alert.value
                log.log(level, "alert %r %s: %r value=%s", *details)
        # If some ids are still overdue, go on at once. Otherwise sleep, so that the ids that fall
        # due meanwhile are settled together.
        return now if not state.failure and engine.next_due() <= now else engine.next_evaluation

    def _evaluate(self, state: DurableEngine, now: float) -> list[Transition]:
        """Evaluate the rules and tell the listeners: from memory, if nothing can be written."""
        engine, writable = state.engine, not state.failure
        transitions: list[Transition] = []
        # A rule may need data that cannot be read. Receivers must still hear about the disk.
        with suppress(*(() if writable else (StorageError,))):
            transitions = engine.evaluate(now, settle=writable)
        snapshot = engine.snapshot(now, settle=writable)
        for listener in self.listeners:
            listener(state, snapshot, transitions)
        if writable:
            state.commit()
        return transitions

    async def close(self) -> None:
        """Finish what was submitted, and release the data directory."""
        if self._draining:
            await self._draining
        await self._on_thread(self._state.close)
        self._thread.shutdown()
