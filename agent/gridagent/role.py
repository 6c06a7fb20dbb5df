"""How a task other than detection takes its place at a site. Each is listed in `roles.py`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from gridagent.core.protocol.sums.actions import NewModel

if TYPE_CHECKING:
    from gridagent.core.protocol.sums.programs import Responder
    from gridagent.training.learner import Learner

Models = Callable[[str], NewModel | None]
"""The fleet's newest model for a task, if there is one."""

Chore = Callable[[], str | None]
"""A picklable job for the child process. It may return a line for the log."""


class Role(Protocol):
    """Made from the config in the daemon, so it imports nothing heavy; a pickled copy goes with each job."""

    @property
    def name(self) -> str: ...

    def takes(self, task: str) -> bool:
        """In the daemon, and quick: whether the child is worth starting for a call of the fleet."""

    def part(self, task: str, context: bytes) -> "Learner | Responder | None":
        """In the child: the site's part in a task that it takes."""

    def chore(self, now: float, models: Models, retry: bool = False) -> Chore | None:
        """In the daemon, every few seconds unless its last chore is running: work that is due by itself.

        With `retry` the last chore failed, and None says that its work is no longer needed.
        """
