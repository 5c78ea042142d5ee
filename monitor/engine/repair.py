"""`evalmon repair`: a new database from what is left of a damaged one.

It keeps no figure that it cannot vouch for. A window with a part missing starts empty, as a new one
does, and ids that are not of the same commit as the counts are dropped.
"""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path

from monitor.core.errors import CorruptionError, InputError, StorageError, listed, quoted
from monitor.core.storage import commits, keys
from monitor.core.storage.codec import decode, encode
from monitor.core.storage.directory import DATABASE, FORMAT_FILE, Directory
from monitor.core.storage.owner import keeping_owner
from monitor.core.storage.rocks import Database
from monitor.core.storage.salvage import DamagedFamily, Salvage, salvage
from monitor.engine.records import ModelRecord
from monitor.events.values import iso
from monitor.queries.snapshot import LIFETIME

Items = Iterator[tuple[bytes, bytes]]
_BATCH = 20_000
_UNMATCHED = "their outcomes will be unmatched, and a repeat of one will count again"
_KINDS = {
    keys.RECEIPT: "Idempotency keys: a request that is sent again would count again",
    keys.DISCOVERED: "The list of discovered models: each is hidden until its next event",
    keys.QUEUE: "Deadlines of ids: those ids are not dropped or assumed until they are next sent",
    keys.KAFKA_OFFSETS: "Kafka offsets: a source would read its topics again",
    keys.SQL_POSITION: "SQL cursors: a source would read its rows again",
    keys.ALERT_STATUS[:1]: "Alerts' states",
    keys.PENDING_NOTIFICATION[:1]: "Notifications that were not yet delivered",
    keys.PENDING_REQUEST[:1]: "The rest of a large request that was being counted",
}
# Kinds whose keys make sense only together.
_INDIVISIBLE = (keys.PENDING_NOTIFICATION[:1], keys.PENDING_REQUEST[:1])


def repair(path: Path, say: Callable[[str], None], dry_run: bool = False) -> None:
    """Mend a data directory, if it is damaged, and `say` what may be lost."""
    if not any((path / name).exists() for name in (FORMAT_FILE, commits.FILE)):
        raise InputError(f"{path} is not a data directory of evalmon's: check --data")
    with keeping_owner(path), closing(Directory(path)) as directory, ExitStack() as stack:
        try:
            directory.check(every_block=True)
        except CorruptionError as error:
            say(f"{path} is corrupt: {error}.")
        else:
            return say(f"{path} is whole: there is nothing to repair.")
        stack.callback(shutil.rmtree, directory.scratch, ignore_errors=True)
        try:
            plan = _Plan(salvage(directory.database, directory.scratch, stack), directory)
            say("What may be lost:" if plan.losses else "Nothing that was acknowledged is lost.")
            for loss in plan.losses:
                say(f"- {loss}.")
            if dry_run:
                return say("This was a dry run: nothing was changed.")
            kept = _replace(directory, plan)
        except OSError as error:
            raise StorageError(f"cannot repair {path}: {error.strerror or error}") from None
    return say(f"Repaired. The files as they were are in {kept}: delete it when you are content.")


class _Plan:
    """What to keep of a salvaged database. `losses` says in words what that leaves out."""

    def __init__(self, found: Salvage | None, directory: Directory) -> None:
        self.losses: list[str] = []
        self._records: dict[bytes, bytes] = {}
        self._dropped: tuple[bytes, ...] = (keys.COMMIT,)
        self._spared: tuple[bytes, ...] = ()
        self._ids: tuple[bytes, ...] = (b"",)
        acknowledged = directory.acknowledged()
        # Without markers, it is empty or of format 1, whose keys `_without_gaps` does not know.
        if found and not found.commit.number and (acknowledged or found.metadata.gaps):
            found = None
        self._found = found
        if found is None:
            self.losses.append("Everything: no state can be read, so the monitor starts empty")
            return
        number, at = found.commit
        if at is None:
            self.losses.append("Whatever came after the damage: format 1 does not record how much")
        elif acknowledged is None:
            self.losses.append(f"All that was counted after {iso(at)}, if anything was")
        elif number < acknowledged:
            count = acknowledged - number
            self.losses.append(f"All that was counted after {iso(at)}: {count:,} commit(s)")
        if found.metadata.gaps:
            self._without_gaps(found.metadata)
        if found.ids is None:
            self.losses.append(f"All stored ids: {_UNMATCHED}")
        elif found.ids.gaps:
            self.losses.append(f"The ids in {len(found.ids.gaps)} damaged range(s): {_UNMATCHED}")

    def _without_gaps(self, metadata: DamagedFamily) -> None:
        """Leave out each model, aggregator and kind of record that the damage may have touched."""
        model_prefixes = (keys.MODEL, keys.VOCABULARY)
        stored = {key: value for key, value in metadata if key.startswith(model_prefixes)}
        models = [key[1:].decode() for key in stored if key.startswith(keys.MODEL)]
        models = [name for name in models if keys.VOCABULARY + name.encode() in stored]
        if any(map(metadata.may_lack, model_prefixes)):
            others = f" but {listed(models)}" if models else ""
            self.losses.append(f"The counts and ids of every model{others}")
        self._records = {keys.FORMAT_NUMBER: encode(keys.FORMAT)}
        for model in models:
            record = decode(stored[keys.MODEL + model.encode()], ModelRecord)
            aggregators = record.aggregators
            gone = {n for n in record.stored_names if metadata.may_lack(keys.aggregator(model, n))}
            lost = [name for name in aggregators if (aggregators[name].key or name) in gone]
            if LIFETIME in lost:  # lifetime windows that are as old as the model share its chunks
                lost = [
                    n
                    for n in aggregators
                    if n in lost or aggregators[n].counts_like(aggregators[LIFETIME])
                ]
            if lost:
                self.losses.append(f"In {quoted(model)}, these start empty: {listed(lost, 999)}")
            record.aggregators = {
                name: aggregators[name] for name in aggregators if name not in lost
            }
            record.set_aside = {
                key: aside for key, aside in record.set_aside.items() if key not in gone
            }
            self._spared += tuple(keys.aggregator(model, name) for name in record.stored_names)
            self._records[keys.MODEL + model.encode()] = encode(record)
            vocabulary_key = keys.VOCABULARY + model.encode()
            self._records[vocabulary_key] = stored[vocabulary_key]
        self._ids = (keys.STREAM[:2], *map(keys.of, models))
        self._dropped += (*model_prefixes, keys.CHUNK, *filter(metadata.may_lack, _INDIVISIBLE))
        self.losses += [about for prefix, about in _KINDS.items() if metadata.may_lack(prefix)]
        self.losses.append(f"Any other record in {len(metadata.gaps)} damaged range(s) of metadata")

    def metadata(self) -> Items:
        for key, value in self._found.metadata if self._found else ():
            if not key.startswith(self._dropped) or key.startswith(self._spared):
                yield key, value
        yield from self._records.items()

    def ids(self) -> Items:
        for key, value in (self._found and self._found.ids) or ():
            if key.startswith(self._ids) and not key.startswith(keys.COMMIT):
                yield key, value


def _replace(directory: Directory, plan: _Plan) -> Path:
    """Write the new database, and swap it in. Returns where the old one went."""
    directory.scratch.mkdir(exist_ok=True)
    with closing(Database(new := directory.scratch / DATABASE)) as database:
        metadata, ids = plan.metadata(), plan.ids()
        while batch := dict(islice(metadata, _BATCH // 100)):  # these values are large
            database.set_metadata(batch)
            database.commit()
        while batch := dict(islice(ids, _BATCH)):
            database.put(batch.items())
            database.commit()
    kept = directory.path / time.strftime("damaged-%Y%m%dT%H%M%SZ", time.gmtime())
    kept.mkdir()
    for name in (FORMAT_FILE, commits.FILE):
        if (directory.path / name).exists():
            shutil.copy(directory.path / name, kept)
    if directory.database.exists():
        directory.database.rename(kept / DATABASE)
    commits.write(directory.path, database.commits)
    directory.state_format(directory.format or keys.FORMAT)
    directory.install(new)
    return kept
