"""The daemon's loop. Threads that poll, talk to the broker or wait for the child only post events to it."""

import json
import logging
import queue
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from pathlib import Path

from gridagent.config import Config, load_config
from gridagent.core.errors import UserError
from gridagent.core.host import heap, lock, notify
from gridagent.core.host.files import make_folder, write_atomic
from gridagent.core.host.signals import Signals
from gridagent.core.protocol.events import Acknowledged, AggregatorUp, Connected, Event, NewRoster
from gridagent.core.times import span
from gridagent.daemon.chores import Chores
from gridagent.daemon.control import ANSWER_SECONDS, LAST_STATUS, Status, StatusServer
from gridagent.daemon.metrics import Endpoint
from gridagent.daemon.report import Problem, describe, find_problems, health
from gridagent.daemon.station import Station
from gridagent.daemon.tasks import SiteTasks
from gridagent.daemon.uplink import Uplink
from gridagent.daemon.worker import Worker
from gridagent.modbus.poller import Poll
from gridagent.roles import roles_of

log = logging.getLogger(__name__)

CLOCK_JUMP_SECONDS = 10.0
MAX_BATCH = 4096


def run(config_path: Path) -> None:
    """Until SIGTERM or SIGINT."""
    config = load_config(config_path)
    with lock.hold(make_folder(config.data_dir)), ExitStack() as cleanup:
        Daemon(config_path.absolute(), config, cleanup).run()
    log.info("stopped")


class Daemon:
    def __init__(self, config_path: Path, config: Config, cleanup: ExitStack) -> None:
        self._path, self._config = config_path, config
        self._since = time.time()
        self._clock_offset = self._since - time.monotonic()
        self._events: queue.SimpleQueue[Poll | Event | Callable[[], None] | None] = queue.SimpleQueue()
        self._signals = Signals(wake=lambda: self._events.put(None))
        self._bad_reload: str | None = None
        self._tasks = SiteTasks(config.for_jobs(), [], roles_of(config))
        self._worker = Worker()
        self._chores = Chores(self._worker)
        self._station = Station(config, self._worker, self._events.put)
        cleanup.callback(self._station.close)
        self._uplink = self._new_uplink()
        cleanup.callback(lambda: self._uplink.stop())
        cleanup.callback(self._worker.close)
        cleanup.callback(self._stop_polling)
        self._configure()
        self._uplink.start()
        self._endpoint = Endpoint(config.metrics, self._ask_status)
        cleanup.callback(self._endpoint.close)
        cleanup.callback(StatusServer(config.data_dir, self._ask_status).close)

    def run(self) -> None:
        self._announce("started")
        duties = {self._tick: 1.0, self._tidy: 5.0, self._retry: 30.0, self._keep_status: 600.0}
        due = dict.fromkeys(duties, 0.0) | {self._keep_status: time.monotonic() + 10}
        while not self._signals.stop:
            # Polls wake the loop often enough; it sets no alarm of its own while they come.
            with suppress(queue.Empty):
                self._handle(self._events.get(timeout=1.5))
            if self._signals.take_reload():
                self._reload()
            now = time.monotonic()
            for duty, seconds in duties.items():
                if now >= due[duty]:
                    due[duty] = now + seconds * 0.9
                    duty()
        notify.stopping()
        log.info("stopping")
        self._keep_status()

    def _handle(self, first: Poll | Event | Callable[[], None] | None) -> None:
        events = [first, *(self._events.get() for _ in range(min(self._events.qsize(), MAX_BATCH)))]
        self._station.handle([event for event in events if isinstance(event, Poll)])
        for event in events:
            if isinstance(event, Poll):
                continue
            if isinstance(event, Acknowledged):
                self._station.outbox.acknowledged(event.alerts)
            elif isinstance(event, Connected | AggregatorUp):
                self._station.outbox.resend()
            elif isinstance(event, NewRoster) and self._station.turning():
                self._configure()
            elif callable(event):
                event()

    def _tick(self) -> None:
        if self._station.turning():
            notify.alive()
        for detector in self._station.detectors:
            detector.tick(self._uplink.model(detector.group.task))

    def _tidy(self) -> None:
        self._station.outbox.tick()
        self._chores.tick(self._tasks.roles, self._uplink.model)
        if self._uplink.link:
            self._uplink.publish_health(health(self._station, self._problems()))
        offset = time.time() - time.monotonic()
        if abs(jump := offset - self._clock_offset) > CLOCK_JUMP_SECONDS:
            log.warning("the clock jumped %s %s", span(abs(jump)), "ahead" if jump > 0 else "back")
        self._clock_offset = offset
        heap.give_back()

    def _retry(self) -> None:
        self._endpoint.configure(self._config.metrics)
        if self._uplink.problem:
            self._renew_uplink()

    def _keep_status(self) -> None:
        with suppress(OSError):
            write_atomic(self._config.data_dir / LAST_STATUS, json.dumps(self._status()))

    def _reload(self) -> None:
        notify.reloading()
        try:
            config = load_config(self._path)
            if config.data_dir != self._config.data_dir:
                raise UserError("`data_dir` cannot change while the daemon runs; restart it")
            self._tasks.roles = roles_of(config)
        except (UserError, OSError) as error:
            self._bad_reload = str(error)
            log.error("the old config stays in force: %s", error)
            notify.ready("running on the old config")
            return
        if not self._station.polls_as(config):
            self._stop_polling()
        self._config, self._bad_reload = config, None
        if self._uplink.suits(config):
            self._configure()
        else:
            self._renew_uplink()
        self._endpoint.configure(config.metrics)
        self._announce("reloaded")

    def _configure(self) -> None:
        self._station.outbox.publish = self._uplink.publish_alert if self._uplink.wanted else None
        if not self._uplink.problem:
            self._station.outbox.address_to(self._uplink.recipient)
        self._station.configure(self._config, self._uplink.roster)
        self._tasks.config = self._config.for_jobs()
        self._tasks.groups = [detector.group for detector in self._station.detectors if detector.group.task]

    def _stop_polling(self) -> None:
        self._station.stop_polling()
        for _ in range(self._events.qsize() // MAX_BATCH + 1):
            self._handle(None)

    def _new_uplink(self, known_problem: str | None = None) -> Uplink:
        uplink = Uplink(self._config, self._worker, self._tasks, self._ready, self._events.put)
        if uplink.problem and uplink.problem != known_problem:
            log.error("carrying on without the fleet: %s", uplink.problem)
        return uplink

    def _renew_uplink(self) -> None:
        self._uplink.stop()
        self._uplink = self._new_uplink(self._uplink.problem)
        self._configure()
        self._uplink.start()

    def _ready(self, task: str) -> bool:
        detectors, roles = self._station.detectors, self._tasks.roles
        return any(detector.ready(task) for detector in detectors) or any(role.takes(task) for role in roles)

    def _announce(self, what: str) -> None:
        roster, count = self._uplink.roster, len(self._config.devices)
        company = f"in fleet {roster.fleet}" if roster else "alone"
        line = f"site {self._config.site} is watching {count} device{'s' * (count != 1)}, {company}"
        log.info("%s: %s", what, line)
        notify.ready(line)

    def _problems(self) -> list[Problem]:
        problems = find_problems(self._config, self._station, self._uplink, self._tasks.roles)
        problems += [Problem(f"the {name} task failed", why) for name, why in self._chores.problems.items()]
        if self._bad_reload:
            problems.append(Problem("the config was not reloaded", self._bad_reload))
        if self._endpoint.problem:
            problems.append(Problem("metrics are not served", self._endpoint.problem, serious=False))
        return problems

    def _status(self) -> Status:
        return describe(self._config, self._since, self._station, self._uplink, self._problems())

    def _ask_status(self) -> Status:
        """From another thread. Raises TimeoutError if the loop is stuck, so nobody hears "healthy"."""
        answer: Future[Status] = Future()
        self._events.put(lambda: answer.set_result(self._status()))
        return answer.result(ANSWER_SECONDS)
