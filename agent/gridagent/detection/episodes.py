"""Turns readings that are wrong into alerts that open once, may worsen, and end once.

An episode opens at one urgent reading, or when enough wrong ones have come close together. Any wrong reading
then keeps it open, and it ends after a run of calm ones. Opening takes more than staying open does, so a
borderline signal does not flap.

An alert that someone has acknowledged must hide no new fault. So an episode takes in every channel only
while it is young. Then it *stands* for those that took part, and the others begin an episode of their own.
A standing warning that leaps to critical has met a new fault: it ends, and a new alert takes its place.
"""

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from gridagent.core.protocol.alerts import Alert, Kind, Severity
from gridagent.detection.layout import Flags, Floats

MAX_CHANNELS = 8
# In wrong rows. An episode is looked at on each of these, when it rises, and again after as many.
_YOUTH = 32
# A channel takes part in an episode with two wrong readings, or with one that is this urgent.
_PART = 0.75
_LEAP = 2.0  # times the urgency of late
_BAR_STEP, _MAX_BAR, _BAR_SECONDS = 1.25, 2.0, 6 * 3600.0


@dataclass(frozen=True)
class Finding:
    """What is wrong in one row."""

    severity: Severity
    channels: tuple[str, ...]
    message: str
    score: float | None = None
    threshold: float | None = None


class _Sign(NamedTuple):
    """One wrong reading."""

    row: int
    channel: int
    weight: float
    urgency: float


@dataclass(eq=False)
class _Episode:
    alert: Alert | None = None
    channels: set[int] = field(default_factory=set)
    # By channel: when its present run of wrong readings began, and the row at which that lapses.
    runs: dict[int, tuple[float, float]] = field(default_factory=dict)
    evidence: float = 0.0
    urgency: float = 0.0  # the mean of late
    wrong: int = 0  # rows, once it is open
    calm: int = 0
    first_calm: float = 0.0


# Describes a row, given its wrong channels with the most urgent first, and whether their alert is open.
Find = Callable[[int, list[int], bool], Finding]


class Episodes:
    """The episodes of one kind at one device.

    A wrong row adds its weight to the evidence, a calm one takes `leak` from it, and `enough` opens an alert.
    """

    def __init__(
        self, device: str, kind: Kind, *, calm_rows: int, enough: float = 1, leak: float = math.inf
    ) -> None:
        self.enough = enough
        self._device, self._kind, self._calm_rows, self._leak = device, kind, calm_rows, leak
        self._young = _Episode()
        self._stand([])
        self._bar, self._raised = 1.0, 0.0
        self._rows = 0  # fed before this block

    @property
    def open(self) -> list[Alert]:
        return [episode.alert for episode in (*self._standing, self._young) if episode.alert]

    @property
    def busy(self) -> bool:
        """Calm rows need be fed only while this is so."""
        return bool(self._standing or self._young.alert or self._young.evidence)

    def resume(self, alerts: Iterable[Alert], channels: Sequence[str]) -> None:
        """An alert names only some of its channels, so the newest is young again and takes in the rest."""
        ours = sorted((a for a in alerts if a.kind == self._kind and a.end is None), key=lambda a: a.start)
        self._young = _Episode(ours.pop() if ours else None)
        self._stand([_Episode(a, {c for c, name in enumerate(channels) if name in a.channels}) for a in ours])

    def feed(
        self, times: Floats, weights: Floats | Flags, find: Find, urgency: Floats | None = None
    ) -> list[Alert]:
        """Returns the new revisions. `weights` and `urgency` are [rows, channels]; above 1 is urgent."""
        where = np.nonzero(weights)
        parts = *where, weights[where], np.zeros(len(where[0])) if urgency is None else urgency[where]
        alerts, done = list[Alert](), 0
        for row, signs in groupby(map(_Sign, *(part.tolist() for part in parts)), lambda sign: sign.row):
            if row > done:
                alerts += self._on_calm([*self._standing, self._young], float(times[done]), row - done)
            alerts += self._on_wrong(float(times[row]), signs, find)
            done = row + 1
        if done < len(times):
            alerts += self._on_calm([*self._standing, self._young], float(times[done]), len(times) - done)
        self._rows += len(times)
        return alerts

    def _stand(self, episodes: list[_Episode]) -> None:
        self._standing = episodes
        self._owners = {channel: episode for episode in episodes for channel in episode.channels}

    def _on_wrong(self, time: float, signs: Iterable[_Sign], find: Find) -> list[Alert]:
        shares = defaultdict[_Episode, list[_Sign]](list)
        for sign in sorted(signs, key=lambda sign: -sign.urgency):
            shares[self._owners.get(sign.channel, self._young)].append(sign)
        alerts = []
        for episode in [episode for episode in self._standing if episode in shares]:
            leap = shares[episode][0].urgency > _LEAP * episode.urgency
            if (finding := self._look(episode, shares[episode], find)) is None:
                continue
            assert episode.alert is not None
            if leap and (episode.alert.severity, finding.severity) == ("warning", "critical"):
                alerts += self._end(episode, time)
                shares[self._young] = sorted(shares[self._young] + shares[episode], key=lambda s: -s.urgency)
                self._young.channels |= episode.channels
            else:
                alerts += _revise(episode, finding)
        alerts += self._on_calm([e for e in (*self._standing, self._young) if e not in shares], time, 1)
        if self._young in shares:
            alerts += self._grow(self._young, time, shares[self._young], find)
        return alerts

    def _grow(self, young: _Episode, time: float, signs: list[_Sign], find: Find) -> list[Alert]:
        for sign in signs:
            if sign.channel in young.runs or sign.urgency > _PART:
                young.channels.add(sign.channel)
            row = self._rows + sign.row
            start, lapses = young.runs.get(sign.channel, (time, row))
            start = start if row <= lapses else time
            young.runs[sign.channel] = start, max(lapses, row) + 1 + 1 / self._leak
        young.evidence += max(sign.weight for sign in signs)
        young.calm, alerts = 0, []
        if young.alert is not None:
            finding = self._look(young, signs, find)
            alerts = _revise(young, finding) if finding else []
        elif self._clears_the_bar(time, signs[0].urgency):
            alerts = [self._open(young, signs, find)]
        elif young.evidence >= self.enough:
            # The row that tips the balance may hold a stray reading too, which is not to blame.
            alerts = [self._open(young, [s for s in signs if s.channel in young.channels] or signs, find)]
            young.wrong = int(young.evidence)  # what took long to open has stood already
        if young.wrong >= _YOUTH:
            young.channels = young.channels or {signs[0].channel}
            self._stand([*self._standing, young])
            self._young = _Episode()
        return alerts

    def _look(self, episode: _Episode, signs: list[_Sign], find: Find) -> Finding | None:
        """Counts a wrong row of an open episode, and describes it if that may be news."""
        rising = signs[0].urgency > max(_BAR_STEP * episode.urgency, 1)
        episode.wrong, episode.calm = episode.wrong + 1, 0
        episode.urgency += (signs[0].urgency - episode.urgency) / _YOUTH
        if rising or episode.wrong <= _YOUTH or episode.wrong % _YOUTH == 0:
            return find(signs[0].row, [sign.channel for sign in signs], True)
        return None

    def _clears_the_bar(self, time: float, urgency: float) -> bool:
        """Each episode that only just opens raises the bar for a while, so a storm of them dies down."""
        if abs(time - self._raised) > _BAR_SECONDS:
            self._bar = 1.0
        if urgency <= self._bar:
            return False
        if urgency < _MAX_BAR:
            self._bar, self._raised = min(_BAR_STEP * urgency, _MAX_BAR), time
        return True

    def _on_calm(self, episodes: list[_Episode], time: float, rows: int) -> list[Alert]:
        alerts = []
        for episode in episodes:
            if not episode.calm:
                episode.first_calm = time
            episode.calm += rows
            episode.evidence = max(episode.evidence - rows * self._leak, 0.0)
            if episode.calm >= self._calm_rows if episode.alert else not episode.evidence:
                alerts += self._end(episode, episode.first_calm)
        return alerts

    def _end(self, episode: _Episode, time: float) -> list[Alert]:
        if episode is self._young:
            self._young = _Episode()
        else:
            self._stand([other for other in self._standing if other is not episode])
        alert = episode.alert
        return [replace(alert, revision=alert.revision + 1, end=max(time, alert.start))] if alert else []

    def _open(self, episode: _Episode, signs: list[_Sign], find: Find) -> Alert:
        first = signs[0]
        finding, start = find(first.row, [s.channel for s in signs], False), episode.runs[first.channel][0]
        episode.channels.add(first.channel)
        episode.urgency = first.urgency
        key = f"{self._device}\0{self._kind}\0{start!r}\0{first.channel}"
        episode.alert = Alert(
            id=hashlib.sha256(key.encode()).hexdigest()[:16],
            revision=1,
            device=self._device,
            kind=self._kind,
            severity=finding.severity,
            start=start,
            channels=finding.channels[:MAX_CHANNELS],
            score=finding.score,
            threshold=finding.threshold,
            message=finding.message,
        )
        return episode.alert


def _revise(episode: _Episode, finding: Finding) -> list[Alert]:
    alert = episode.alert
    assert alert is not None
    changed = replace(alert, channels=tuple(dict.fromkeys(alert.channels + finding.channels))[:MAX_CHANNELS])
    if (alert.severity, finding.severity) == ("warning", "critical"):
        changed = replace(
            changed,
            severity="critical",
            score=finding.score,
            threshold=finding.threshold,
            message=finding.message,
        )
    if changed == alert:
        return []
    episode.alert = replace(changed, revision=alert.revision + 1)
    return [episode.alert]
