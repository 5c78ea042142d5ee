"""Downloading a backup from a running monitor."""

import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import httpx

from monitor.client.transport import DeliveryError, Transport, _describe
from monitor.errors import InputError


class BackupClient(Transport):
    """A client for a monitor's backup route."""

    def download(self, target: Path) -> int:
        """Write a backup to `target`, which appears only once it is whole. Returns its size."""
        partial = target.parent / f"{target.name}.partial"
        try:
            with partial.open("wb") as file:
                self._copy_to(file)
                file.flush()
                os.fsync(file.fileno())
            return partial.replace(target).stat().st_size
        except OSError as error:
            raise InputError(f"cannot write {target}: {error.strerror}") from None
        finally:
            with suppress(OSError):
                partial.unlink()

    def _copy_to(self, file: BinaryIO) -> None:
        try:
            with self._http.stream("POST", self._url.join("backup")) as response:
                if response.headers.get("Content-Type") != "application/x-tar":
                    response.read()
                    raise DeliveryError(f"{self.address} {_describe(response)}")
                file.writelines(response.iter_bytes())
        except httpx.RequestError as error:
            raise DeliveryError(f"no backup from {self.address}: {error}") from None
