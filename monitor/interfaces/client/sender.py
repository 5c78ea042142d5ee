"""Posts the rows of files for `evalmon send`, and counts those accepted and rejected."""

from collections import defaultdict
from hashlib import file_digest, sha256
from pathlib import Path

import msgspec
import numpy as np

from monitor.config.sections.models import ModelConfig
from monitor.core.errors import InputError
from monitor.events import values
from monitor.events.row_errors import RowErrors
from monitor.events.values import MAX_TEXT_BYTES, RowError
from monitor.formats import review_sheets
from monitor.formats.checks import Rejections
from monitor.formats.files import Chunk, is_pipe
from monitor.interfaces.client import upload
from monitor.interfaces.client.transport import Receipt, Transport, Wait

_BATCH_ROWS = 5000
COUNTS_NOWHERE = "counts_nowhere"
"""The code of rows that are sound, but older than all that the monitor keeps."""
_CODES = {
    "would count nowhere": COUNTS_NOWHERE,
    values.SCORE_HINT: "score_as_class",
    values.DATE_HINT: "ambiguous_timestamp",
    values.SCALE_HINT: "bad_score",
}


class FileSender:
    """Posts chunks in order, one batch at a time."""

    def __init__(
        self, transport: Transport, wait: Wait, model: ModelConfig, again: bool = False
    ) -> None:
        """`model` says how to read the files. The monitor has a config of its own.

        With `again`, rows count even if the monitor has had their file before.
        """
        self._transport, self._wait, self._again = transport, wait, again
        self._reader = model.reader(MAX_TEXT_BYTES)
        self.accepted, self.ignored, self.rejections = 0, 0, Rejections()
        self.repeated = 0
        """The rows that the monitor had counted before, and did not count now."""
        self.warnings: dict[str, None] = {}
        """What the monitor has said about the columns."""
        self._last = ""
        self._paths: dict[str, list[Path]] = defaultdict(list)
        """The files begun so far, by the hash of their content."""
        self._digest = sha256()

    def progress(self) -> str:
        """A sentence that says which rows were acknowledged, for when sending stops early."""
        if not (rows := self.accepted + self.repeated):
            return "No row was acknowledged."
        done = f"The monitor accepted {rows:,} rows, up to {self._last}."
        resume = "Run the same command on the same files to go on: no row will count twice."
        return done if self._again else f"{done} {resume}"

    def begin(self, path: Path) -> None:
        """Start on a file, whose batches get the same idempotency keys in every run.

        A key is a hash of the whole file, and of all that was sent from it up to the batch's end.
        So two files that only begin alike share no key, nor do two readings of one file with
        other options. A pipe cannot be read in advance, and is known by its rows alone.
        """
        content = "" if is_pipe(path) else _content_hash(path)
        # Two files of one command both count even if they are equal, as two quiet hours' logs are.
        equal_files = self._paths[content]
        if path.resolve() not in equal_files:
            equal_files.append(path.resolve())
        identity = content, equal_files.index(path.resolve()), self._transport.model
        self._digest = sha256(msgspec.json.encode(identity))

    def send(self, chunk: Chunk) -> None:
        """Post a chunk of the file that was last begun."""
        table, row_errors = chunk.table, RowErrors(len(chunk.table))
        if is_sheet := review_sheets.is_of_live_model(table):
            table = review_sheets.as_outcomes(table)
        lines, ignored = upload.lines(table, self._reader, row_errors)
        if is_sheet:  # the cases that nobody has reviewed yet
            actual = self._reader.column(table, "actual")
            ignored |= ~review_sheets.filled_in(actual, len(table)) & row_errors.good
        self.rejections.add(chunk, row_errors)
        self.ignored += int(ignored.sum())
        good = np.flatnonzero(row_errors.good & ~ignored)
        self.rejections.rows -= len(good)  # `_record` adds them back as the monitor answers
        for start in range(0, len(good), _BATCH_ROWS):
            rows = good[start : start + _BATCH_ROWS].tolist()
            batch = [lines[row] for row in rows]
            self._digest.update(b"\n".join(batch) + b"\n")
            key = None if self._again else f"file:{self._digest.hexdigest()}"
            for receipt in self._transport.deliver(batch, self._wait, key):
                size = receipt.accepted + receipt.rejected
                self._record(chunk, rows[:size], receipt)
                del rows[:size]

    def _record(self, chunk: Chunk, rows: list[int], receipt: Receipt) -> None:
        if receipt.repeated:
            self.repeated += receipt.accepted
        else:
            self.accepted += receipt.accepted
        self.warnings |= dict.fromkeys(receipt.warnings)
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


def _content_hash(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return file_digest(file, sha256).hexdigest()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
