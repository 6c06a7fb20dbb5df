"""Encrypt, add and open vectors of one layout under one key and committee."""

import io
import operator
import os
import secrets
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from gridcrypt import quorum, shamir, textbook, wire
from gridcrypt.adder import Adder
from gridcrypt.cache import table_for
from gridcrypt.capsule import Capsule
from gridcrypt.committee import Committee
from gridcrypt.dispatch import ring_for
from gridcrypt.errors import Error, MismatchError, OpenError, WrongAnswerWarning, expect
from gridcrypt.holder import Answer
from gridcrypt.keys import PrivateKey, PublicKey
from gridcrypt.layout import Field, Floats, Layout, Values
from gridcrypt.packing import Packing
from gridcrypt.ring import Exponent, Words
from gridcrypt.sealed import Sealed, Total
from gridcrypt.tables import Table
from gridcrypt.threads import Work, over_positions

MAX_SITES = 65_536


@dataclass(frozen=True)
class Opened:
    """`rejected` lists, by index in the committee, the holders whose answers had to be left out.

    The holder may be at fault, or a site that dealt it a bad share.
    """

    values: Floats
    rejected: tuple[int, ...]


class Codec:
    """Give either `length` (with `bound` and `bits`) for a uniform vector, or a `layout` of fields.

    A codec is cheap to make. The first `encrypt` or `open` with a new key computes its bases and tables,
    which codecs of one process share and which `cache`, a private folder, keeps across restarts.
    Without `threads`, work is spread over the cores that the process may use, up to eight.
    """

    def __init__(
        self,
        public: PublicKey,
        committee: Committee,
        length: int | None = None,
        bound: float = 1.0,
        max_sites: int = 256,
        *,
        bits: int = 16,
        layout: Layout | None = None,
        cache: str | os.PathLike[str] | None = None,
        threads: int | None = None,
    ) -> None:
        expect(public, PublicKey, "the PublicKey, which `keypair` returns first")
        expect(committee, Committee, "a Committee of the holders' public keys")
        expect(layout, Layout | None, "a Layout of the fields")
        if layout is None and length is not None:
            layout = Layout([Field("values", length, bound, bits)])
        elif layout is None or (length, bound, bits) != (None, 1.0, 16):
            raise Error("give a codec either `length`, `bound` and `bits`, or a `layout`")
        self.max_sites = operator.index(max_sites)
        if not 1 <= self.max_sites <= MAX_SITES:
            raise Error(f"max_sites must be 1 to {MAX_SITES:,}, not {max_sites}")
        self.public, self.committee, self.layout = public, committee, layout
        self.digest = wire.digest(
            public.digest, committee.digest, layout.digest, wire.number(self.max_sites, 4)
        )
        self._cache = None if cache is None else Path(cache).expanduser()
        self._ring = ring_for(public.n)
        self._threads = None if threads is None else operator.index(threads)
        if self._threads is not None and self._threads < 1:
            raise Error(f"threads must be at least 1, not {threads}")
        self._packing = Packing(layout, public, self.max_sites)

    def __reduce__(self) -> tuple[Callable[[], "Codec"], tuple[()]]:
        """Pickles as its settings; the other process finds its own back end and tables."""
        settings = partial(Codec, self.public, self.committee, layout=self.layout, max_sites=self.max_sites)
        return partial(settings, cache=self._cache, threads=self._threads), ()

    @property
    def length(self) -> int:
        return self.layout.length

    @property
    def positions(self) -> int:
        """Ciphertexts per update."""
        return self._packing.positions

    @property
    def data_size(self) -> int:
        """Bytes of ciphertext per update; the capsule comes on top."""
        return self.positions * 2 * self.public.digit_size

    def prepare(self) -> int:
        """Compute or load the bases and tables now rather than on first use; returns their size in bytes."""
        return self._table.digits.nbytes

    def encrypt(self, values: Values, context: bytes = b"") -> Sealed:
        """Seal `layout.round(values)` under a fresh secret. `context` is public, and bound to the shares."""
        expect(context, wire.Bytes, "bytes as the context")
        context = bytes(context)
        pairs = self._packing.pack(self.layout.to_slots(values))
        secret = secrets.token_bytes(shamir.SECRET_BITS // 8)
        table, exponent = self._table, Exponent(secret, shamir.SECRET_BITS)
        data, checksum = io.BytesIO(), wire.hasher()

        def keep(part: slice) -> None:
            data.write(pairs[part].data)
            checksum.update(pairs[part].data)

        self._spread(lambda part: table.power(self._ring, pairs[part], exponent, part), then=keep)
        capsule = Capsule.seal(secret, context, self.committee, self.digest, checksum.digest())
        return Sealed(capsule, data.getvalue(), _just_hashed=True)

    def adder(self) -> Adder:
        return Adder(self._ring, self.positions, self.digest, self.max_sites)

    def add(self, parts: Iterable[Sealed | Total]) -> Total:
        """Sum updates and partial totals, holding only one of them at a time."""
        adder = self.adder()
        for part in parts:
            adder.add(part)
        return adder.total()

    def check(self, part: Sealed | Total) -> None:
        """Raise unless `part` is well formed and was made by a codec like this one."""
        self.adder().check(part)

    def open(self, total: Sealed | Total, answers: Iterable[Answer]) -> Floats:
        """The sum. Warns if an answer had to be left out; `reveal` returns that instead."""
        opened = self.reveal(total, answers)
        if opened.rejected:
            holders = ", ".join(map(str, opened.rejected))
            message = f"left out the wrong answer of key holder {holders}; it or a site may be the cause"
            warnings.warn(message, WrongAnswerWarning, stacklevel=2)
        return opened.values

    def reveal(self, total: Sealed | Total, answers: Iterable[Answer]) -> Opened:
        self.check(total)
        sites = len(total.capsules)
        for secret, rejected in quorum.candidates(self.committee, total.capsules, list(answers)):
            exponent = Exponent.of(secret, shamir.SECRET_BITS + (sites - 1).bit_length())
            plaintexts = self._unmask(self._ring.view(total.data), exponent)
            if plaintexts is not None:
                return Opened(self.layout.from_slots(self._packing.unpack(plaintexts), sites), rejected)
        raise OpenError("the sum does not open: an answer is wrong, or an update does not match its capsule")

    def decrypt(self, total: Sealed | Total, private: PrivateKey) -> Floats:
        """Textbook Paillier decryption: the same result as `open`, with no holders and more slowly."""
        expect(private, PrivateKey, "the PrivateKey after the total")
        if private.public != self.public:
            raise MismatchError("this private key belongs to another public key")
        self.check(total)
        decrypt, plaintexts = textbook.decrypter(private, self._ring), self._ring.view(bytearray(total.data))
        self._spread(lambda part: np.copyto(plaintexts[part], decrypt(plaintexts[part])))
        return self.layout.from_slots(self._packing.unpack(plaintexts), len(total.capsules))

    def ciphertexts(self, part: Sealed | Total) -> list[int]:
        """As integers mod N², which any Paillier library with g = N + 1 decrypts."""
        self.check(part)
        return self._ring.integers(self._ring.view(part.data))

    @cached_property
    def _table(self) -> Table:
        return table_for(self._ring, self.positions, self._cache, self._threads)

    def _spread(self, work: Work, then: Work | None = None) -> None:
        over_positions(work, 0, self.positions, self._threads, then)

    def _unmask(self, ciphertexts: Words, secret: Exponent) -> Words | None:
        """c / h^S is 1 mod N exactly if the low digits agree; then m = (c's high - h^S's high) / low."""
        table, masks = self._table, self._ring.zeros(self.positions)

        def unmask(part: slice) -> None:
            table.power(self._ring, masks[part], secret, part)
            if not np.array_equal(masks[part, 0], ciphertexts[part, 0]):
                raise OpenError
            self._ring.divide(masks[part], -1, minus=ciphertexts[part])

        try:
            self._spread(unmask)
        except OpenError:
            return None
        return masks
