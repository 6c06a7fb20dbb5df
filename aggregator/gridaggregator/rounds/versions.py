"""The versions of one task's model. Numbers only rise: a rollback is a new version with old weights."""

import msgspec

from gridagent.core.models.weights import Weights
from gridagent.core.protocol.sums.store import Store
from gridagent.core.protocol.sums.training import unpack
from gridaggregator.rounds.status import Version


class Versions:
    def __init__(self, store: Store, task: str) -> None:
        self._store, self._task = store, task
        self.kept = {
            version.number: version for version in store.get(f"versions/{task}", list[Version]) or []
        }

    @property
    def current(self) -> int:
        return next(reversed(self.kept), -1)

    def parameters(self, number: int) -> bytes:
        parameters = self._store.get(f"weights/{self._task}/{number}", bytes)
        assert parameters is not None, "weights are stored and deleted together with their version"
        return parameters

    def weights(self, number: int) -> Weights:
        return unpack(self.parameters(number))

    def add(
        self,
        weights: Weights,
        time: float,
        origin: str,
        keep: int,
        loss: float | None = None,
        after: int = -1,
    ) -> int:
        number = max(self.current, after) + 1
        self.kept[number] = Version(number, time, origin, loss)
        self._store.put(f"weights/{self._task}/{number}", weights.astype("<f4").tobytes())
        fallback = self.last_sound(before=number)
        self._delete(
            [old for old in self.kept if old not in (fallback, number)][: max(0, len(self.kept) - keep)]
        )
        return number

    def start_afresh(self, weights: Weights, time: float) -> None:
        """Versions of another architecture or context are of no use any more."""
        number = self.add(weights, time, "untrained", keep=len(self.kept) + 1)
        self._delete([old for old in self.kept if old != number])

    def vouch(self, number: int, loss: float) -> None:
        if number in self.kept:
            self.kept[number] = msgspec.structs.replace(self.kept[number], loss=loss)
            self._save()

    def last_sound(self, before: int) -> int:
        """The newest earlier version that sites have found sound, or else the oldest that is kept."""
        sound = [v.number for v in self.kept.values() if v.number < before and v.loss is not None]
        return max(sound, default=min(self.kept))

    def _delete(self, numbers: list[int]) -> None:
        for number in numbers:
            del self.kept[number]
            self._store.delete(f"weights/{self._task}/{number}")
        self._save()

    def _save(self) -> None:
        self._store.put(f"versions/{self._task}", list(self.kept.values()))
