"""JSON answers, and the status that each kind of error gets."""

import asyncio
import gzip
from collections.abc import Mapping
from typing import Any

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from monitor.core.errors import LimitError, MediaTypeError, NotFoundError, StorageError

RETRY_SOON = {"Retry-After": "1"}
_STATUS: dict[type, int] = {NotFoundError: 404, LimitError: 413, MediaTypeError: 415}


def json_answer(data: dict[str, Any], status: int = 200) -> Response:
    """Data as JSON. NaN becomes null."""
    return Response(msgspec.json.encode(data), status, None, "application/json")


async def compressed(
    request: Request, body: bytes, media_type: str, headers: Mapping[str, str] = {}
) -> Response:
    """A response whose body is gzipped, on a thread, if the client accepts gzip."""
    if "gzip" in request.headers.get("accept-encoding", ""):
        body = await asyncio.to_thread(gzip.compress, body, 1)
        headers = {**headers, "Content-Encoding": "gzip"}
    return Response(body, 200, headers, media_type)


def error_response(error: Exception) -> Response:
    """An `EvalmonError` or an `HTTPException` as `{"error": message}`."""
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, StorageError):
        message = f"nothing was counted, because the data directory cannot be written: {error}"
        return JSONResponse({"error": message}, 503, RETRY_SOON)
    message = str(error).encode(errors="backslashreplace").decode()
    return JSONResponse({"error": message}, _STATUS.get(type(error), 400))
