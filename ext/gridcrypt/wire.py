"""The frame around every stored or sent object: `GC`, kind, version, body, SHA-256 of all before it."""

import hashlib
from enum import Enum

from gridcrypt.errors import FormatError

VERSION = 1
DIGEST_SIZE = 32
HEAD_SIZE = 4

Bytes = bytes | bytearray | memoryview
hasher = hashlib.sha256


class Kind(Enum):
    PUBLIC_KEY = b"P"
    PRIVATE_KEY = b"K"
    HOLDER = b"H"
    HOLDER_KEY = b"h"
    COMMITTEE = b"M"
    CAPSULE = b"C"
    ANSWER = b"A"
    SEALED_UPDATE = b"S"
    TOTAL = b"T"
    CACHE_FILE = b"F"

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


def digest(*parts: Bytes) -> bytes:
    state = hasher()
    for part in parts:
        state.update(part)
    return state.digest()


def number(value: int, size: int) -> bytes:
    return value.to_bytes(size, "little")


def sized(part: bytes) -> bytes:
    return number(len(part), 4) + part


def frame_parts(kind: Kind, body: list[Bytes], tail: Bytes = b"") -> list[Bytes]:
    """`tail` follows the checksum; it is for bulk data whose digest the body already holds."""
    head = b"GC" + kind.value + number(VERSION, 1)
    return [head, *body, digest(head, *body), tail]


def frame(kind: Kind, *body: Bytes, tail: Bytes = b"") -> bytes:
    return b"".join(frame_parts(kind, list(body), tail))


class Reader:
    """Takes a frame apart. Nothing taken is to be trusted until `verify` or `finish` has returned."""

    def __init__(self, kind: Kind, data: Bytes) -> None:
        self._kind = kind
        self._data = memoryview(data).cast("B")
        self._at = 0
        head = self.take(HEAD_SIZE)
        if head[:3] != b"GC" + kind.value:
            raise FormatError(f"these bytes are no gridcrypt {kind}")
        if head[3] != VERSION:
            raise FormatError(
                f"the {kind} has format version {head[3]} and this gridcrypt reads {VERSION}; upgrade it"
            )

    def view(self, size: int) -> memoryview:
        if self._at + size > len(self._data):
            raise FormatError(f"the {self._kind} is truncated or damaged")
        self._at += size
        return self._data[self._at - size : self._at]

    def take(self, size: int) -> bytes:
        return bytes(self.view(size))

    def number(self, size: int) -> int:
        return int.from_bytes(self.view(size), "little")

    def sized(self) -> bytes:
        return self.take(self.number(4))

    def verify(self) -> memoryview:
        """Check the checksum and return the tail."""
        if digest(self._data[: self._at]) != self.take(DIGEST_SIZE):
            raise FormatError(f"the {self._kind} is damaged: its checksum does not match")
        return self._data[self._at :]

    def finish(self) -> None:
        if extra := len(self.verify()):
            raise FormatError(f"the {self._kind} is followed by {extra} stray bytes")
