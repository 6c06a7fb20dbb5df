"""Runs the work that the site's roles say is due, one job to a role at a time."""

import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future

from gridagent.daemon.backoff import Backoff
from gridagent.daemon.worker import Worker
from gridagent.role import Models, Role

log = logging.getLogger(__name__)


class Chores:
    def __init__(self, worker: Worker) -> None:
        self.problems: dict[str, str] = {}
        self._worker = worker
        self._running: dict[str, Future[str | None]] = {}
        self._backoff: defaultdict[str, Backoff] = defaultdict(Backoff)

    def tick(self, roles: Sequence[Role], models: Models) -> None:
        for name in [name for name, job in self._running.items() if job.done()]:
            self._finish(name, self._running.pop(name))
        self.problems = {role.name: self.problems[role.name] for role in roles if role.name in self.problems}
        for role in roles:
            if role.name in self._running or self._backoff[role.name].waiting:
                continue
            if chore := role.chore(time.time(), models, retry=role.name in self.problems):
                self._running[role.name] = self._worker.submit(chore)
            else:
                self._clear(role.name)

    def _finish(self, name: str, job: Future[str | None]) -> None:
        if error := job.exception():
            self.problems[name] = str(error)
            log.error("%s: %s (next try in %.0f s)", name, error, self._backoff[name].failed())
            return
        self._clear(name)
        if line := job.result():
            log.info("%s: %s", name, line)

    def _clear(self, name: str) -> None:
        self._backoff[name].succeeded()
        self.problems.pop(name, None)
