"""JSON answers, and the status that each kind of error gets."""

from collections.abc import Mapping
from typing import Any

import msgspec
from starlette.exceptions import HTTPException
from starlette.responses import Response

from monitor.errors import LimitError, MediaTypeError, NotFoundError, StorageError

RETRY_SOON = {"Retry-After": "1"}
_STATUS: dict[type, int] = {NotFoundError: 404, LimitError: 413, MediaTypeError: 415}


def json_response(
    data: Any, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """Data as JSON. NaN becomes null."""
    return Response(msgspec.json.encode(data), status, headers, "application/json")


def error_response(error: Exception) -> Response:
    """An `EvalmonError` or an `HTTPException` as `{"error": message}`."""
    if isinstance(error, HTTPException):
        return json_response({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, StorageError):
        message = f"nothing was counted, because the data directory cannot be written: {error}"
        return json_response({"error": message}, 503, RETRY_SOON)
    message = str(error).encode(errors="backslashreplace").decode()
    return json_response({"error": message}, _STATUS.get(type(error), 400))
