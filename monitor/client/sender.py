"""Posts the rows of files for `evalmon send`, and counts those accepted and rejected."""

import numpy as np

from monitor.client import upload
from monitor.client.transport import Receipt, Transport, Wait
from monitor.config.models import ModelConfig
from monitor.events import values
from monitor.events.coded import categories
from monitor.events.row_errors import RowErrors
from monitor.events.values import MAX_TEXT_BYTES, RowError
from monitor.formats.checks import Rejections
from monitor.formats.files import Chunk

_BATCH_ROWS = 5000
_MAX_CLASSES = 1000
_CODES = {
    values.SCORE_HINT: "score_as_class",
    values.DATE_HINT: "ambiguous_timestamp",
    values.LOGIT_HINT: "bad_score",
}


class FileSender:
    """Posts chunks in order, one batch at a time."""

    def __init__(self, transport: Transport, wait: Wait, model: ModelConfig) -> None:
        """`model` says how to read the files. The monitor has a config of its own."""
        self._transport, self._wait = transport, wait
        self._reader = model.reader(MAX_TEXT_BYTES)
        self.accepted, self.ignored, self.rejections = 0, 0, Rejections()
        self.repeated = 0
        """The accepted rows that an earlier run of a backfill had counted."""
        self.classes: dict[str, None] = {}
        self._last = ""

    def progress(self) -> str:
        """A sentence that says which rows were acknowledged, for when sending stops early."""
        if not self.accepted:
            return "No row was acknowledged."
        again = " Run the same command on the same files to go on: no row will count twice."
        done = f"The monitor accepted {self.accepted:,} rows, up to {self._last}."
        return done + again * self._transport.backfill

    def send(self, chunk: Chunk) -> None:
        """Post a chunk's rows."""
        row_errors = RowErrors(len(chunk.table))
        lines, ignored = upload.lines(chunk.table, self._reader, row_errors)
        self.rejections.add(chunk, row_errors)
        self._collect_classes(chunk)
        self.ignored += int(ignored.sum())
        good = np.flatnonzero(row_errors.good & ~ignored)
        self.rejections.rows -= len(good)  # until they are answered for
        for start in range(0, len(good), _BATCH_ROWS):
            rows = good[start : start + _BATCH_ROWS].tolist()
            for receipt in self._transport.deliver([lines[row] for row in rows], self._wait):
                size = receipt.accepted + receipt.rejected
                self._record(chunk, rows[:size], receipt)
                del rows[:size]

    def _record(self, chunk: Chunk, rows: list[int], receipt: Receipt) -> None:
        self.accepted += receipt.accepted
        self.repeated += receipt.accepted * receipt.repeated
        self.rejections.rows += len(rows)
        self._last = f"{chunk.file}, row {chunk.first_row + rows[-1]}"
        for index, error in enumerate(receipt.errors, 1):
            code = next((c for hint, c in _CODES.items() if hint in error.reason), "refused")
            row_error = RowError(code, "".join(filter(str.isprintable, error.reason)))
            # A receipt lists only its first errors, so the last of them stands for the rest.
            count = 1 if index < len(receipt.errors) else receipt.rejected - index + 1
            self.rejections.note(
                chunk.file, chunk.first_row + rows[error.row - 1], row_error, count
            )
        self.rejections.stop_on_bad_column()

    def _collect_classes(self, chunk: Chunk) -> None:
        table = chunk.table
        for field in ("prediction", "actual") if len(self.classes) < _MAX_CLASSES else ():
            column = self._reader.column(table, field)
            coded = categories(column, len(table), self._reader.classes.find, RowErrors(len(table)))
            self.classes |= dict.fromkeys(filter(None, coded.names))
