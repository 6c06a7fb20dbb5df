"""The detectors that a site uses, a file each, with what they were made from."""

import logging
from pathlib import Path
from typing import TypeVar

import msgspec

from gridagent.core.host.files import make_folder, write_atomic
from gridagent.core.models.score_summary import Thresholds
from gridagent.store.series import Origin

log = logging.getLogger(__name__)

FORMAT = 1


class Refresh(msgspec.Struct, frozen=True):
    """One try at a better model: when, with how many rows of each device, and which fleet version.

    `rows` are those of a device's best-known channel, and `fewest` those of its least-known one.
    """

    time: float
    rows: dict[str, int]
    version: int | None
    fewest: dict[str, int] = {}
    origins: dict[str, tuple[Origin, ...]] = {}


class StoredModel(msgspec.Struct, frozen=True):
    refresh: Refresh
    model: bytes
    format: int = FORMAT


class StoredThresholds(msgspec.Struct, frozen=True):
    """What the fleet last announced for a score."""

    score: str
    thresholds: Thresholds
    format: int = FORMAT


class _Versioned(msgspec.Struct):
    format: int


Stored = TypeVar("Stored", StoredModel, StoredThresholds)
_SUFFIXES = {StoredModel: "model", StoredThresholds: "thresholds"}


def save(folder: Path, key: str, stored: StoredModel | StoredThresholds) -> None:
    path = make_folder(folder / "models") / f"{key}.{_SUFFIXES[type(stored)]}"
    write_atomic(path, msgspec.msgpack.encode(stored))


def load(folder: Path, key: str, kind: type[Stored]) -> Stored | None:
    """What cannot be read is as good as absent, since it can be made again from the readings."""
    path = folder / "models" / f"{key}.{_SUFFIXES[kind]}"
    try:
        data = path.read_bytes()
        if (found := msgspec.msgpack.decode(data, type=_Versioned).format) <= FORMAT:
            return msgspec.msgpack.decode(data, type=kind)
        log.warning("%s has format %d, newer than %d; it is made anew", path, found, FORMAT)
    except FileNotFoundError:
        pass
    except (msgspec.DecodeError, UnicodeDecodeError):
        log.warning("%s is damaged; it is made anew", path)
    return None
