"""Encrypted vectors as they travel: one site's update, or the sum of several.

`data` holds a ciphertext c per position as two little-endian digits, c mod N and then c div N.
"""

from dataclasses import KW_ONLY, InitVar, dataclass, field
from typing import Self

from gridcrypt import wire
from gridcrypt.capsule import Capsule
from gridcrypt.errors import FormatError


@dataclass(frozen=True)
class Sealed:
    """One update. `Sealed(capsule, data)` puts together parts that travelled apart, and checks them."""

    capsule: Capsule
    data: bytes = field(repr=False)
    _: KW_ONLY
    _just_hashed: InitVar[bool] = False

    def __post_init__(self, _just_hashed: bool) -> None:
        object.__setattr__(self, "data", bytes(self.data))
        if not _just_hashed and wire.digest(self.data) != self.capsule.ciphertext_digest:
            raise FormatError("the sealed update is truncated or damaged: it does not match its capsule")

    @property
    def context(self) -> bytes:
        return self.capsule.context

    @property
    def capsules(self) -> tuple[Capsule, ...]:
        return (self.capsule,)

    def __bytes__(self) -> bytes:
        return wire.frame(wire.Kind.SEALED_UPDATE, wire.sized(bytes(self.capsule)), tail=self.data)

    @classmethod
    def from_bytes(cls, data: wire.Bytes) -> Self:
        reader = wire.Reader(wire.Kind.SEALED_UPDATE, data)
        capsule = reader.sized()
        ciphertexts = bytes(reader.verify())
        return cls(Capsule.from_bytes(capsule), ciphertexts)


@dataclass(frozen=True)
class Total:
    """The sum of a cohort, or of the part of it that a relay has seen. It can be added to again."""

    capsules: tuple[Capsule, ...]
    data: bytes

    def __post_init__(self) -> None:
        object.__setattr__(self, "capsules", tuple(self.capsules))
        object.__setattr__(self, "data", bytes(self.data))

    def __repr__(self) -> str:
        return f"Total(count={self.count})"

    @property
    def count(self) -> int:
        return len(self.capsules)

    def __bytes__(self) -> bytes:
        capsules = (wire.sized(bytes(capsule)) for capsule in self.capsules)
        count, size = wire.number(self.count, 4), wire.number(len(self.data), 4)
        return wire.frame(wire.Kind.TOTAL, count, *capsules, size, self.data)

    @classmethod
    def from_bytes(cls, data: wire.Bytes) -> Self:
        reader = wire.Reader(wire.Kind.TOTAL, data)
        capsules = tuple(Capsule.from_bytes(reader.sized()) for _ in range(reader.number(4)))
        ciphertexts = reader.sized()
        reader.finish()
        return cls(capsules, ciphertexts)
