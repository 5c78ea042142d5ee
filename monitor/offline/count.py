"""Counting whole files.

Most files are pairs with unique ids, and one reading counts those. At the first sign of anything
else the files are surveyed, and then counted with what the survey found.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from monitor.engine.engine import Engine
from monitor.events.table import Column, Overlay, Table
from monitor.formats.checks import Rejections
from monitor.formats.files import Chunk
from monitor.offline import ids
from monitor.offline.options import Request
from monitor.offline.prescan import Prescan, parts
from monitor.snapshot import Snapshot
from monitor.views.page_data import PERIOD

Reading = Callable[[str], Iterable[Chunk]]
"""Reads the files from their start. Its argument says what for."""
_NEED_A_SURVEY = {"no_prediction", "unknown_model"}


@dataclass
class Counted:
    """The engine's state after the files, the rows that it left out, and the columns it saw."""

    engine: Engine
    rejections: Rejections = field(default_factory=Rejections)
    names: dict[str, None] = field(default_factory=dict)
    found: Mapping[str, Collection[str] | None] = field(default_factory=dict)
    """The classes of each model that has scores in place of predictions."""

    def snapshot(self) -> Snapshot:
        """The figures."""
        return self.engine.snapshot(self.engine.now)


def count(read: Reading, request: Request, now: float) -> Counted:
    """Count everything in the files, as if it all arrived at `now`."""
    return _at_once(read, request, now) or _after_survey(read, request, now)


def _at_once(read: Reading, request: Request, now: float) -> Counted | None:
    models = request.base.models
    if request.periods or len(models) > 1 or any(m.outcomes.assume for m in models.values()):
        return None
    result, reader = Counted(Engine(request.base, now)), request.reader("")
    hashes = []
    for chunk in read("reading"):
        own = ids.Ids(chunk.table, reader)
        table = Overlay(chunk.table, {tuple(reader.names_of("id")): None})
        row_errors = result.engine.apply(table, now, request.model)
        if not own.row_errors.clean or _NEED_A_SURVEY & row_errors.by_code().keys():
            return None
        hashes.append(own.hashes)
        result.rejections.add(chunk, row_errors)
        result.names |= dict.fromkeys(chunk.table.names)
    return None if len(ids.repeated(hashes)) else result


def _after_survey(read: Reading, request: Request, now: float) -> Counted:
    survey = Prescan(request, now)
    for chunk in read("surveying"):
        survey.add(chunk.table)
    found = survey.models()
    result = Counted(Engine(request.informed(found), now), found=found)
    for chunk in read("counting"):
        table = _prepared(chunk.table, request, survey, now)
        default = request.model if request.model in result.engine.models else None
        result.rejections.add(chunk, result.engine.apply(table, now, default))
        result.names |= dict.fromkeys(chunk.table.names)
    return result


def _prepared(table: Table, request: Request, survey: Prescan, now: float) -> Table:
    """A table without the ids that need no join, and with its periods if those are wanted."""
    changes: dict[tuple[str, ...], Column | None] = {}
    periods = np.full(len(table) if request.periods else 0, None, object)
    for part in parts(table, request):
        if part.table is table and not request.spec(part.model or "").outcomes.assume:
            own = ids.Ids(table, part.reader)
            if own.raw is not None and own.row_errors.clean:
                names = tuple(part.reader.names_of("id"))
                changes[names] = own.needed(survey.repeated, part.predicts)
        if request.periods:
            periods[part.rows[part.predicts]] = survey.periods[part.model].labels(part.times(now))
    if request.periods:
        changes[PERIOD,] = periods.tolist()
    return Overlay(table, changes)
