"""An alert: one episode of something wrong at one device."""

from typing import Literal

import msgspec

Kind = Literal["anomaly", "limit", "silent", "supply", "fault"]
Severity = Literal["warning", "critical"]


class Alert(msgspec.Struct, frozen=True, kw_only=True):
    """Each change to an episode (it opens, worsens, is classified, ends) is a new revision of its id."""

    id: str
    revision: int
    device: str
    kind: Kind
    severity: Severity
    start: float
    end: float | None = None
    channels: tuple[str, ...] = ()
    score: float | None = None
    threshold: float | None = None
    message: str
    event_class: str | None = msgspec.field(default=None, name="class")
    confidence: float | None = None
