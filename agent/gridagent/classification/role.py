"""Classification's place in a site's daemon. The work itself is imported in the child process only."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from gridagent.classification.files import LABELS, bulletin_path
from gridagent.core.classification.tasks import PROGRAM, TRAINING
from gridagent.role import Chore, Models

if TYPE_CHECKING:
    from gridagent.core.protocol.sums.programs import Responder
    from gridagent.training.learner import Learner


@dataclass
class ClassifierRole:
    """`devices` has each one's device class. A `private` site gives nothing that has no noise on it."""

    folder: Path
    devices: dict[str, str]
    private: bool
    name: str = "classification"

    def takes(self, task: str) -> bool:
        if task.partition(".")[2] not in self.devices.values():
            return False
        return task.startswith(PROGRAM) or (task.startswith(TRAINING) and (self.folder / LABELS).exists())

    def part(self, task: str, context: bytes) -> "Learner | Responder | None":
        from gridagent.classification import site

        device_class = task.partition(".")[2]
        if task.startswith(TRAINING):
            return site.learner(self, device_class, context)
        return site.member(self, device_class)

    def chore(self, now: float, models: Models, retry: bool = False) -> Chore | None:
        for device_class in set(self.devices.values()):
            if bulletin_path(self.folder, device_class).exists():
                return partial(_adopt, self.folder, device_class)
        return None


def _adopt(folder: Path, device_class: str) -> str:
    from gridagent.classification import site

    return site.adopt(folder, device_class)
