"""A site's side of the federated method. Its scenarios, its stand-in and its bottom model never leave it.

Each step is stored before it is answered, since the process may be gone by the next.
"""

from contextlib import suppress
from datetime import date
from typing import TYPE_CHECKING, ClassVar, TypeVar

import msgspec
import numpy as np
import torch

from gridagent.core.energy.days import Array
from gridagent.core.errors import UserError
from gridagent.core.microgrid.lessons import (
    HOURS,
    Batch,
    Census,
    Lessons,
    Lot,
    Query,
    Search,
    Shelve,
    pack,
    unpack,
)
from gridagent.core.microgrid.messages import Day
from gridagent.core.models.trading import Bottom, Momentum, Part
from gridagent.core.protocol.sums import wire
from gridagent.core.protocol.sums.store import Store
from gridagent.microgrid.dispatch import PROFILES
from gridagent.microgrid.scenarios import generate
from gridagent.microgrid.settings import Microgrid
from gridagent.microgrid.standin import Cases, Floats, StandIn

if TYPE_CHECKING:
    from gridagent.microgrid.member import Answer, Outlook

EXAMPLES_PER_SCENARIO = 48
# Trades that gain nothing fade, or the stand-ins' small errors would build up into large ones.
_FADING = 0.08


class _Lot(msgspec.Struct):
    """Each case holds its profiles and then its prices."""

    values: bytes

    @property
    def cases(self) -> Cases:
        rows = unpack(self.values, -1, len(PROFILES) + 2, HOURS).astype(np.float64)
        return Cases(rows[:, :-2], rows[:, -2:])


class _Version(msgspec.Struct):
    """A bottom model, and what it was made for and from."""

    units: bytes
    standin: StandIn
    lots: tuple[str, ...]
    weights: bytes


class _Searched(msgspec.Struct):
    """The trades after the search's step `number`, and what a further kWh is worth with them."""

    KEY: ClassVar[str] = "searched"

    attempt: str
    number: int
    trades: bytes
    worth: bytes


class _Learned(msgspec.Struct):
    """The bottom model as it answered for the `rows` of batch `number`."""

    KEY: ClassVar[str] = "learned"

    attempt: str
    number: int
    rows: tuple[int, ...]
    weights: bytes
    momentum: Momentum


_Step = TypeVar("_Step", _Searched, _Learned)


class Pupil:
    def __init__(self, site: str, microgrid: Microgrid, outlook: "Outlook", store: Store) -> None:
        self._site, self._microgrid, self._outlook, self._store = site, microgrid, outlook, store
        self._units = wire.digest([getattr(microgrid, name) for name in Microgrid.__struct_fields__])
        self._features: dict[str, Floats] = {}

    @property
    def standin(self) -> StandIn:
        if (standin := self._store.get("standin", StandIn)) is None:
            raise UserError("this site has no stand-in; the cluster will have it fit one")
        return standin

    def answer(self, message: Lessons, day: Day, profile: Array) -> "Answer | None":
        match message:
            case Census():
                return {"held": [float(self._holds(one)) for one in message.days]}
            case Lot():
                return self._make(message)
            case Query():
                return self._query(message, Cases(profile[None], np.array(day.prices)[None]))
            case Search():
                return self._search(message)
            case Shelve():
                return self._shelve(message)
            case Batch():
                return self._learn(message)

    def real_cases(self, days: tuple[date, ...]) -> Cases:
        profiles = [self._outlook.history(day) for day in days]
        return Cases(np.array(profiles), np.array([self._outlook.day(day).prices for day in days]))

    def _holds(self, day: date) -> bool:
        with suppress(UserError):
            return bool(self.real_cases((day,)).profiles.shape[2] == HOURS)
        return False

    def _make(self, lot: Lot) -> "Answer":
        cases = self.real_cases(lot.days)
        if lot.scenarios:
            profiles, models = generate(cases.profiles, lot.scenarios, seed=0)
            cases = Cases(profiles, cases.prices[models])
            self._store.put(
                "standin", StandIn.fit(self._microgrid, cases, EXAMPLES_PER_SCENARIO * len(cases))
            )
        self._store.put(f"lot/{lot.attempt}", _Lot(pack(np.hstack([cases.profiles, cases.prices]))))
        self._store.commit()
        return {"size": self.standin.size}

    def _search(self, search: Search) -> "Answer | None":
        """A site takes more while a kWh is worth more to it than to the cluster, so trades stay balanced."""
        done, cases, guide = self._done(search, _Searched), self._lot(search.attempt), self.standin
        if not (done and done.number == search.number):
            if search.number == 0:
                trades = np.zeros((len(cases), HOURS), np.float32)
            elif done and done.number == search.number - 1:
                trades, keener = unpack(done.trades), unpack(done.worth) - unpack(search.worth)
                trades += search.step * (guide.size * keener - _FADING * trades)
            else:
                return None
            _, worth = guide.predict(cases, trades.astype(np.float64).reshape(-1, HOURS))
            self._keep(done := _Searched(search.attempt, search.number, pack(trades), pack(worth)))
        return {"worth": unpack(done.worth) * min(guide.size / search.size, 1.0)}

    def _shelve(self, shelve: Shelve) -> "Answer | None":
        if (done := self._done(shelve, _Searched)) is None:
            return None
        slots = np.zeros((shelve.cases * HOURS, len(shelve.sites)))
        slots[:, shelve.sites.index(self._site)] = unpack(done.trades)
        return {"trades": slots.ravel()}

    def _learn(self, batch: Batch) -> "Answer | None":
        done = self._done(batch, _Learned)
        if batch.number == 0:
            base, seed = self._version(batch.base), int.from_bytes(wire.digest(self._site)[:4], "big")
            bottom = Part(Bottom(batch.width), unpack(base.weights) if base else None, seed)
        elif done and batch.number - done.number in (0, 1):
            bottom = Part(Bottom(batch.width), unpack(done.weights))
            bottom.momentum = done.momentum
            if batch.number > done.number:
                output = bottom.module(torch.from_numpy(self._inputs(batch, done.rows)))
                bottom.step(output, torch.from_numpy(unpack(batch.gradient, *output.shape)), batch.rate)
        else:
            return None
        weights = pack(bottom.weights)
        if not batch.rows:
            self._store.put(
                f"version/{batch.attempt}", _Version(self._units, self.standin, batch.lots, weights)
            )
        self._keep(_Learned(batch.attempt, batch.number, batch.rows, weights, bottom.momentum))
        return (
            {"joined": bottom.predict(self._inputs(batch, batch.rows)).ravel()}
            if batch.rows
            else {"ready": 1.0}
        )

    def _inputs(self, batch: Batch, rows: tuple[int, ...]) -> Floats:
        if batch.attempt not in self._features:
            lots = [_features(self.standin, self._lot(name)) for name in batch.lots]
            self._features = {batch.attempt: np.concatenate(lots)}
        return self._features[batch.attempt][list(rows)]

    def _done(self, message: Lessons, kind: type[_Step]) -> _Step | None:
        done = self._store.get(kind.KEY, kind)
        return done if done and done.attempt == message.attempt else None

    def _keep(self, step: _Searched | _Learned) -> None:
        self._store.put(step.KEY, step)
        self._store.commit()

    def _query(self, query: Query, day: Cases) -> "Answer":
        if (version := self._version(query.version)) is None:
            return {"ready": 0.0, "joined": np.zeros(day.net_load.size * query.width)}
        kept = {f"version/{query.version}", *(f"lot/{name}" for name in version.lots)}
        for key in {*self._store.keys("version/"), *self._store.keys("lot/")} - kept:
            self._store.delete(key)
        self._store.commit()
        joined = Part(Bottom(query.width), unpack(version.weights)).predict(_features(version.standin, day))
        return {"ready": 1.0, "joined": joined.ravel()}

    def _version(self, name: str | None) -> _Version | None:
        """None also if the site's units, or its stand-in, have changed since."""
        version = self._store.get(f"version/{name}", _Version)
        return (
            version if version and (version.units, version.standin) == (self._units, self.standin) else None
        )

    def _lot(self, name: str) -> Cases:
        if (lot := self._store.get(f"lot/{name}", _Lot)) is None:
            raise UserError(
                "this site has lost its part of the strategy library; the cluster will make a new one"
            )
        return lot.cases


def _features(standin: StandIn, cases: Cases) -> Floats:
    """Smaller than the stand-in's, since the joining layer adds up those of many sites."""
    return standin.features(cases, np.zeros_like(cases.net_load)) / np.float32(2)
