"""A site's detector as it is stored: one network, and a calibration for each device that uses it."""

import zlib
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from gridagent.core.errors import UserError
from gridagent.core.models.runtime import Network
from gridagent.core.models.weights import Weights
from gridagent.detection.layout import Layout
from gridagent.detection.scoring import Calibration

_MAGIC = b"gridagent detector\n"
FORMAT = 1


class DetectorModel(msgspec.Struct, frozen=True, dict=True, eq=False):
    version: int  # of the fleet's model that it grew from; 0 if trained alone
    channels: tuple[str, ...]
    counters: tuple[int, ...]
    interval: float
    weights: Weights
    onnx: bytes
    devices: dict[str, Calibration]

    @cached_property
    def network(self) -> Network:
        """One session, shared by all the model's devices."""
        return Network(self.onnx)

    def fits(self, layout: Layout) -> bool:
        mine = self.channels, self.counters, self.interval
        return mine == (layout.names, tuple(layout.counters), layout.interval)

    def __bytes__(self) -> bytes:
        body = msgspec.msgpack.encode(self, enc_hook=_pack_array)
        return _MAGIC + bytes([FORMAT]) + zlib.crc32(body).to_bytes(4) + body

    @classmethod
    def parse(cls, stored: bytes) -> "DetectorModel":
        head, body = stored[len(_MAGIC) : len(_MAGIC) + 5], memoryview(stored)[len(_MAGIC) + 5 :]
        if stored.startswith(_MAGIC) and head and head[0] > FORMAT:
            raise UserError(
                f"the detector is stored in format {head[0]}, newer than {FORMAT}; upgrade gridagent"
            )
        if not stored.startswith(_MAGIC) or head != bytes([FORMAT]) + zlib.crc32(body).to_bytes(4):
            raise UserError("the stored detector is damaged; it is replaced at the next training")
        return msgspec.msgpack.decode(body, type=cls, dec_hook=_unpack_array)


def _pack_array(array: Any) -> tuple[str, tuple[int, ...], bytes]:
    return array.dtype.str, array.shape, array.tobytes()


def _unpack_array(_: type, packed: Any) -> Any:
    dtype, shape, data = packed
    return np.frombuffer(data, dtype).reshape(shape).copy()
