"""The messages of a sum, in the order that they travel.

    aggregator -> all      Call        what to compute, and the layout of the answer
    site -> aggregator     Parcel      ciphertexts and a signed Capsule (through a relay, if it has one)
                           Abstention  nothing to add
                           Seen        the call's version number is not the newest that it has had
    aggregator -> site     Reminder    it has not been heard; if it missed the call, it sends Fetch
    aggregator -> holder   Cohort      the capsules whose sum it wants
    holder -> aggregator   Agreement   its signature on that cohort, or a Refusal
    aggregator -> holder   Unlock      the signatures of t holders
    holder -> aggregator   Share       its sum of shares, sealed to the aggregator

The link signs every message. Those that are shown to a third party carry a signature of their own.
"""

import hashlib
from collections import Counter
from functools import cached_property
from typing import Annotated, Literal, Self, TypeVar

import msgspec
from cryptography.hazmat.primitives import hpke

from gridagent.core.protocol.identity import Identity
from gridagent.core.protocol.messages import Delivery
from gridagent.core.protocol.names import AGGREGATOR
from gridagent.core.protocol.roster import Roster
from gridagent.core.protocol.sums.actions import Action, Note
from gridcrypt import Field
from gridcrypt.layout import Floats

FORMAT = 1
MAX_VALUES = 2_000_000
NO_RECIPE = bytes(32)
SHARE_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_128_GCM)

Name = Annotated[str, msgspec.Meta(max_length=96)]
Reason = Annotated[str, msgspec.Meta(max_length=300)]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
Digest = Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]
Signature = Annotated[bytes, msgspec.Meta(max_length=64)]
SealedShare = Annotated[bytes, msgspec.Meta(max_length=256)]

# Which cohorts may be opened: any sites in one round; any sites across rounds; or whole groups in one round.
Mode = Literal["any", "training", "groups"]

Fields = tuple[Field, ...]
Vectors = dict[str, Floats]

T = TypeVar("T")


class ProtocolError(ValueError):
    """The sender broke the protocol. `reason` is one of a few fixed words, to count by."""

    def __init__(self, reason: str, detail: str, site: str | None = None) -> None:
        super().__init__(detail)
        self.reason = reason
        self.site = site

    def count(self, dropped: Counter[str], delivery: Delivery) -> list[Action]:
        """A log line for the 1st, 2nd, 4th and so on of a kind, so that a flood cannot fill the log."""
        dropped[self.reason] += 1
        # Repeats and latecomers are part of normal life on a poor link.
        if self.reason in ("replayed", "stale") or dropped[self.reason].bit_count() > 1:
            return []
        return [Note(f"dropped a {delivery.kind!r} message from {delivery.sender}: {self}", warning=True)]


def encode(message: object) -> bytes:
    return bytes([FORMAT]) + msgspec.msgpack.encode(message)


def decode(body: bytes, kind: type[T]) -> T:
    if body and body[0] > FORMAT:
        raise ProtocolError("newer format", f"it has format {body[0]}; upgrade gridagent here to read it")
    try:
        if body[:1] != bytes([FORMAT]):
            raise ValueError("it has no format number")
        return msgspec.msgpack.decode(memoryview(body)[1:], type=kind)
    except (ValueError, RecursionError) as error:
        raise ProtocolError("malformed", f"it is no {kind.__name__}: {str(error)[:200]}") from None


def digest(value: object) -> bytes:
    return hashlib.sha256(value if isinstance(value, bytes) else encode(value)).digest()


class Record(msgspec.Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    pass


class Rules(Record, frozen=True):
    """The part of a header that all capsules of a cohort must share."""

    key: Digest
    committee: Digest
    task: Name
    mode: Mode
    least: Count
    layout: Digest
    length: Count
    recipe: Digest


class Header(Record, frozen=True):
    site: Name
    counter: Count
    rules: Rules
    round: Count
    call: Digest


class Head(Record, frozen=True, dict=True):
    """What the aggregator signs of a call. With no fields it asks for nothing, and only brings the payload.

    `serial` orders a task's calls. It follows the clock, so it rises even if the aggregator's store is lost.
    `recipe` is the digest of what training calls must have in common for their answers to be summed.
    """

    key: Digest
    committee: Digest
    task: Name
    mode: Mode
    least: Count
    fields: Annotated[Fields, msgspec.Meta(max_length=64)]
    codec: Digest
    serial: Count
    round: Count
    version: Count
    step: Name
    payload: Digest
    recipe: Digest = NO_RECIPE

    def __post_init__(self) -> None:
        if self.length > MAX_VALUES:
            raise ValueError(f"a sum holds at most {MAX_VALUES:,} values, not {self.length:,}")

    @property
    def length(self) -> int:
        return sum(field.length for field in self.fields)

    @cached_property
    def id(self) -> bytes:
        return digest(self)

    @cached_property
    def rules(self) -> Rules:
        layout = digest((self.fields, self.codec))
        return Rules(
            self.key, self.committee, self.task, self.mode, self.least, layout, self.length, self.recipe
        )

    def header(self, site: str, counter: int) -> Header:
        return Header(site, counter, self.rules, self.round, self.id)


class SignedHead(Record, frozen=True):
    head: Head
    signature: Signature

    @classmethod
    def sign(cls, identity: Identity, head: Head) -> Self:
        return cls(head, identity.sign("call", head.id))

    def verify(self, roster: Roster) -> None:
        check_signature(roster, AGGREGATOR, "call", self.head.id, self.signature)


class Call(Record, frozen=True):
    """Sites in `aside` need not answer. Relays add what comes within `linger` seconds; at 0, nothing.

    The relays in `bypass` have gone silent, so their sites send straight to the aggregator.
    """

    signed: SignedHead
    payload: bytes
    aside: tuple[Name, ...] = ()
    linger: Annotated[float, msgspec.Meta(ge=0, le=3600)] = 0.0
    bypass: tuple[Name, ...] = ()

    def verify(self, roster: Roster) -> Head:
        self.signed.verify(roster)
        if digest(self.payload) != self.signed.head.payload:
            raise ProtocolError("altered", "the call's payload is not the one that was signed")
        return self.signed.head


class Capsule(Record, frozen=True):
    """All of it is signed at once, since anyone can seal a share of zero under a genuine header.

    `ciphertexts` is their digest.
    """

    header: Header
    shares: Annotated[tuple[SealedShare, ...], msgspec.Meta(max_length=255)]
    ciphertexts: Digest
    signature: Signature

    @classmethod
    def sign(cls, identity: Identity, header: Header, shares: tuple[bytes, ...], ciphertexts: bytes) -> Self:
        signed = header, shares, ciphertexts
        return cls(*signed, identity.sign("capsule", encode(signed)))

    def verify(self, roster: Roster) -> None:
        site = self.header.site
        if roster.role(site) != "site":
            raise ProtocolError("foreign", f"{site!r} is not a site on the roster")
        signed = encode((self.header, self.shares, self.ciphertexts))
        check_signature(roster, site, "capsule", signed, self.signature)
        if len(self.shares) != len(roster.holders):
            raise ProtocolError("malformed", f"the capsule of {site} lacks a share for each holder", site)


class Parcel(Record, frozen=True):
    """One site's update, or a relay's sum of several that answer one call."""

    capsules: Annotated[tuple[Capsule, ...], msgspec.Meta(min_length=1)]
    ciphertexts: bytes

    @property
    def sites(self) -> list[str]:
        return [capsule.header.site for capsule in self.capsules]


class Abstention(Record, frozen=True):
    task: Name
    serial: Count


class Reminder(Record, frozen=True):
    task: Name
    serial: Count


class Fetch(Record, frozen=True):
    task: Name


class Seen(Record, frozen=True):
    """A site has had this version of the model, and a call says that the aggregator has forgotten it."""

    task: Name
    version: Count


class Dropped(Record, frozen=True):
    """Tells a site that its update was not used."""

    task: Name
    round: Count
    reason: Reason


class Notice(Record, frozen=True):
    """What a program tells every site, such as prices."""

    task: Name
    step: Name
    serial: Count
    payload: bytes


class Cohort(Record, frozen=True):
    calls: Annotated[tuple[SignedHead, ...], msgspec.Meta(min_length=1, max_length=256)]
    capsules: tuple[Capsule, ...]
    signature: Signature

    @classmethod
    def sign(cls, identity: Identity, calls: tuple[SignedHead, ...], capsules: tuple[Capsule, ...]) -> Self:
        return cls(calls, capsules, identity.sign("cohort", digest((calls, capsules))))

    def id(self) -> bytes:
        return digest((self.calls, self.capsules))


class Agreement(Record, frozen=True):
    cohort: Digest
    signature: Signature


class Refusal(Record, frozen=True):
    """`site` is set where one site's capsule is to blame."""

    cohort: Digest
    reason: Reason
    site: Name | None


class Unlock(Record, frozen=True):
    cohort: Digest
    signatures: Annotated[dict[Name, Signature], msgspec.Meta(max_length=255)]
    reply_key: Digest


class Share(Record, frozen=True):
    cohort: Digest
    sealed: SealedShare


def check_signature(roster: Roster, signer: str, purpose: str, data: bytes, signature: bytes) -> None:
    try:
        roster.verify(signer, purpose, data, signature)
    except ValueError as error:
        raise ProtocolError("forged", f"the {purpose} in the name of {signer!r} is forged: {error}") from None
