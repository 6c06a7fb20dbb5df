"""The microgrid's place in the daemon. All the work is done in the child process, by `live`."""

from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from gridagent.core.microgrid.settings import TASK
from gridagent.microgrid.settings import MicrogridSettings
from gridagent.modbus.spec import Device
from gridagent.role import Chore, Models

if TYPE_CHECKING:
    from gridagent.core.protocol.sums.programs import Responder


@dataclass(frozen=True)
class MicrogridRole:
    site: str
    folder: Path
    settings: MicrogridSettings
    device: Device | None
    name = TASK

    def takes(self, task: str) -> bool:
        return task == TASK

    def part(self, task: str, context: bytes) -> "Responder":
        from gridagent.microgrid.live import member_of

        return member_of(self)

    def chore(self, now: float, models: Models, retry: bool = False) -> Chore | None:
        """A site is never left without a plan, whatever has become of its uplink or its cluster."""
        calendar = self.settings.calendar
        day = calendar.tomorrow(now)
        if now < calendar.on_eve(day, self.settings.alone_at) and not self.plan_file(day).exists():
            day -= timedelta(1)  # the box may have been off last night
        return None if self.plan_file(day).exists() else partial(_fall_back, self, day)

    def plan_file(self, day: date) -> Path:
        return self.folder / "plans" / f"{day}.csv"


def _fall_back(role: MicrogridRole, day: date) -> None:
    from gridagent.microgrid.live import fall_back

    fall_back(role, day)
