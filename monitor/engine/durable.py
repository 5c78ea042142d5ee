"""An engine whose state is in a data directory."""

import logging
from contextlib import suppress
from pathlib import Path

from monitor.alerts.manager import Alerts
from monitor.config.schema import Config
from monitor.core.clock import Clock
from monitor.core.errors import CorruptionError, StorageError
from monitor.core.storage import keys
from monitor.core.storage.directory import Directory
from monitor.core.storage.migrations import migrate
from monitor.core.storage.rocks import Database
from monitor.core.storage.store import MemoryStore, Store, under
from monitor.engine.engine import Engine

log = logging.getLogger("evalmon")
_MAX_IDS = 20_000
_ALERT_KEYS = (
    keys.ALERT_STATUS,
    keys.REJECTED_ROWS,
    keys.KNOWN_CLASSES,
    keys.LISTENING,
    keys.INCIDENT,
    keys.PENDING_NOTIFICATION,
    keys.FIRING_NOTIFICATION,
    keys.NOTIFICATION_SERIAL,
)
_CORRUPT = (
    "the data in {path} is corrupt: {error}. With the service stopped, either move its db/ away "
    "and run `evalmon restore BACKUP --data {path}`, or run `evalmon repair --data {path}`, which "
    "keeps what it can and says what may be lost"
)


class DurableEngine:
    """Change `engine` and `database`, then `commit`: either all of it is stored, or none."""

    def __init__(self, path: Path, config: Config, now: float, clock: Clock | None = None) -> None:
        self.directory, self._clock = Directory(path), clock or Clock()
        self._open = False
        self._alerts_in_memory: MemoryStore | None = None
        self.failure: str | None = None
        """Why nothing can be written at present."""
        self.corrupt = False
        """Whether that is corruption, which lasts until a restore or a repair."""
        try:
            self._reopen(config, now)
        except CorruptionError as error:
            message = self._explain(error)
            self.close()
            raise CorruptionError(message) from None
        except BaseException:
            self.close()
            raise
        self._warn_of_unconfigured()

    def _reopen(self, config: Config, now: float) -> None:
        self.directory.check()
        self.database = Database(self.directory.database)
        self._open = True
        migrate(self.directory, self.database)
        if self._alerts_in_memory:
            # So that receivers hear nothing twice, and hear the end of what began meanwhile.
            self.database.set_metadata(dict.fromkeys(_alert_state(self.database)))
            self.database.set_metadata(_alert_state(self._alerts_in_memory))
        self.engine = Engine(config, now, self.database, _MAX_IDS, self._clock)
        self.commit()

    def _warn_of_unconfigured(self) -> None:
        for name in map(bytes.decode, under(self.database, keys.MODEL)):
            if name not in self.engine.models:
                log.warning("model %r is not in the config: its stored state is left alone", name)

    @property
    def alert_store(self) -> Store:
        """Where alerts and notifications are kept: in memory, while nothing can be written."""
        return self._alerts_in_memory or self.database

    def commit(self) -> None:
        """Store all that has changed, in one synced write."""
        self.engine.save()
        self.database.commit()
        self.directory.acknowledge(self.database.commits)

    def configure(self, config: Config) -> None:
        """Take a new config, or raise and keep the old one."""
        self.commit()
        old = self.engine.config
        self.engine.configure(config)
        try:
            self.commit()
        except StorageError:
            self.engine.config = old
            raise
        self._warn_of_unconfigured()

    def undo(self, error: Exception) -> None:
        """Go back to the last commit, after a failure that may have left changes half made."""
        if isinstance(error, StorageError):
            self._fail(error)
        try:
            self.database.rollback()
            self.engine = Engine(
                self.engine.config, self.engine.now, self.database, _MAX_IDS, self._clock
            )
        except StorageError as second:
            self._fail(second)
        self._keep_alerts_in_memory()

    def _keep_alerts_in_memory(self) -> None:
        """While nothing can be written, let the alerts go on from a copy of their stored state."""
        if not self.failure:
            return
        if not self._alerts_in_memory:
            self._alerts_in_memory = MemoryStore()
            with suppress(StorageError):  # corruption may hide them, and must still be reported
                self._alerts_in_memory.set_metadata(_alert_state(self.database))
        self.engine.alerts = Alerts(self.engine.config, self._alerts_in_memory)

    def _fail(self, error: StorageError) -> None:
        if self.corrupt:
            return
        if isinstance(error, CorruptionError):
            self.corrupt, self.failure = True, self._explain(error)
            log.error("%s", self.failure)
            return
        if not self.failure:
            log.error("cannot write to %s: %s", self.directory.path, error)
        self.failure = str(error)

    def _explain(self, error: CorruptionError) -> str:
        self.directory.mark_corrupt()
        return _CORRUPT.format(path=self.directory.path, error=error)

    def recover(self, now: float) -> None:
        """Try to write again. After an error, RocksDB accepts no writes until it is reopened."""
        if self.corrupt:
            return
        engine = self.engine
        try:
            self.directory.probe()
            self._close_database()
            self._reopen(self.engine.config, now)
        except StorageError as error:
            self._fail(error)
            if self.engine is not engine:
                self._keep_alerts_in_memory()
        else:
            self.failure = self._alerts_in_memory = None
            log.info("%s can be written again", self.directory.path)

    def _close_database(self) -> None:
        if self._open:
            self._open = False
            self.database.close()

    def close(self) -> None:
        """Release the data directory."""
        self._close_database()
        self.directory.close()


def _alert_state(store: Store) -> dict[bytes, bytes]:
    return {
        prefix + key: value for prefix in _ALERT_KEYS for key, value in under(store, prefix).items()
    }
