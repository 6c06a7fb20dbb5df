"""How long sites take to answer, and so when a semi-asynchronous round should stop waiting."""

import math
from collections.abc import Iterable
from statistics import median_low

SHORTEST_CUTOFF = 1.0


class Pace:
    def __init__(self) -> None:
        self._took: dict[str, float] = {}
        self._arrivals: list[float] = []
        self._fixed: float | None = None
        self._usual: float | None = None
        self.expected: set[str] = set()

    @property
    def usual(self) -> float | None:
        """The median response time, which stragglers cannot stretch. The first round goes by its own."""
        if self._usual is None and self._arrivals:
            return self._arrivals[(len(self._arrivals) - 1) // 2]
        return self._usual

    @property
    def cutoff(self) -> float:
        if self._fixed is not None:
            return self._fixed
        return math.inf if self.usual is None else max(2 * self.usual, SHORTEST_CUTOFF)

    @property
    def late(self) -> tuple[str, ...]:
        cutoff = self.cutoff
        return tuple(site for site, took in self._took.items() if took == math.inf or took > cutoff)

    def begin(self, sites: Iterable[str], cutoff: float | None, everyone: bool, patient: bool) -> None:
        """A site that missed the cut-off last time is not waited for; its update counts when it comes.

        A `patient` round goes by the slowest site that has answered, and so waits for all but the dead.
        """
        self._took = {site: self._took.get(site, 0.0) for site in sites}
        times = [took for took in self._took.values() if 0 < took < math.inf]
        usual = (max(times) if patient else median_low(times)) if times else None
        self._fixed, self._usual, self._arrivals = cutoff, usual, []
        limit = math.inf if everyone else self.cutoff
        self.expected = {site for site, took in self._took.items() if took <= limit}

    def answered(self, sites: list[str], took: float, current: bool) -> None:
        """`took` is 0 for an abstention. `current` is whether the answer is to this round's call."""
        self._took.update(dict.fromkeys(sites, took))
        if current:
            self.expected.difference_update(sites)
            if self._usual is None and took:
                self._arrivals += [took] * len(sites)

    def end(self) -> None:
        self._took.update(dict.fromkeys(self.expected, math.inf))
