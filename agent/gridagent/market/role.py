"""The market's place in a site's daemon. The work itself is imported in the child process only."""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from gridagent.core.market.tasks import FORECAST, MARKET
from gridagent.core.protocol.sums.actions import NewModel
from gridagent.market.settings import MemberSettings, Source
from gridagent.role import Chore, Models

if TYPE_CHECKING:
    from gridagent.core.protocol.sums.programs import Responder
    from gridagent.training.learner import Learner

# Seconds between fine-tunings: while the fleet's model keeps changing, and once it rests.
_SOONEST, _LATEST = 600.0, 86_400.0


@dataclass
class MarketRole:
    site: str
    folder: Path
    settings: MemberSettings
    sources: tuple[Source, ...]
    name: str = MARKET
    _tuned: tuple[float, int] = (-math.inf, -1)

    def takes(self, task: str) -> bool:
        return task in (MARKET, FORECAST)

    def part(self, task: str, context: bytes) -> "Learner | Responder | None":
        from gridagent.market import member

        return member.learner(self, context) if task == FORECAST else member.Member(self)

    def chore(self, now: float, models: Models, retry: bool = False) -> Chore | None:
        when, version = (-math.inf, -1) if retry else self._tuned
        if 0 <= now - when < _SOONEST or (model := models(FORECAST)) is None:
            return None
        if model.version == version and 0 <= now - when < _LATEST:
            return None
        self._tuned = now, model.version
        return partial(_adopt, self, model)


def _adopt(role: MarketRole, model: NewModel) -> str:
    from gridagent.market import member

    return member.adopt(role, model)
