"""MessagePack, with numpy arrays: the encoding of what is stored, and of workers' messages."""

from functools import cache
from typing import Any

import msgspec
import numpy as np


def _from_array(array: Any) -> tuple[str, tuple[int, ...], Any]:
    # The type's name has the byte order, so another machine reads the same numbers.
    return (
        array.dtype.str,
        array.shape,
        array.tolist() if array.dtype == object else array.tobytes(),
    )


def _to_array(_type: Any, stored: Any) -> Any:
    dtype, shape, data = stored
    flat = np.array(data, object) if isinstance(data, list) else np.frombuffer(data, dtype)
    return flat.reshape(shape)


encode = msgspec.msgpack.Encoder(enc_hook=_from_array).encode


@cache
def decoder(kind: Any) -> "msgspec.msgpack.Decoder[Any]":
    """The decoder of a type. Its arrays are read-only."""
    return msgspec.msgpack.Decoder(kind, dec_hook=_to_array)


def decode(data: bytes, kind: Any = Any) -> Any:
    """The reverse of `encode`."""
    return decoder(kind).decode(data)
