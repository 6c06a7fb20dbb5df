"""The aggregator's logic: hands each event to its task, and commits before anything is sent."""

import math
from collections.abc import Callable, Iterable
from functools import partial

from gridagent.core.protocol.identity import Identity
from gridagent.core.protocol.messages import Delivery
from gridagent.core.protocol.roster import Roster
from gridagent.core.protocol.sums import wire
from gridagent.core.protocol.sums.actions import Action, NewModel
from gridagent.core.protocol.sums.cipher import Cipher, Paillier, Terms
from gridagent.core.protocol.sums.programs import Program, Train
from gridagent.core.protocol.sums.store import Store
from gridagent.core.protocol.sums.wire import ProtocolError
from gridaggregator.rounds import intake
from gridaggregator.rounds.catalog import tasks_for
from gridaggregator.rounds.control import Order
from gridaggregator.rounds.desk import Desk
from gridaggregator.rounds.opening import Reply
from gridaggregator.rounds.program import Running
from gridaggregator.rounds.settings import RoundSettings, TaskSettings
from gridaggregator.rounds.status import TaskStatus
from gridaggregator.rounds.training import Training

STATUS_EVERY = 0.5

Catalog = Callable[[Roster, TaskSettings], Iterable[Train | Program]]

_REPLIES: dict[str, type[Reply]] = {"agreed": wire.Agreement, "refused": wire.Refusal, "share": wire.Share}


def _whole(settings: TaskSettings | RoundSettings) -> TaskSettings:
    return settings if isinstance(settings, TaskSettings) else TaskSettings(rounds=settings)


class Engine:
    """Call it from one thread. Its tasks start with the first event.

    If the store fails, the error is raised and the engine must be made anew, as after a crash.
    """

    def __init__(
        self,
        roster: Roster,
        identity: Identity,
        store: Store,
        settings: TaskSettings | RoundSettings,
        tasks: Catalog = tasks_for,
        cipher: Callable[[Terms], Cipher] | None = None,
    ) -> None:
        self._settings = _whole(settings)
        self._desk = Desk(
            roster, identity, store, self._settings.rounds, cipher or (lambda t: Paillier(t, store.cache))
        )
        self._catalog = tasks
        self._listed: set[str] | None = None
        self._models_of: dict[str, set[str]] = {}
        self._shown: dict[str, TaskStatus] = {}
        self._shown_at = -math.inf
        self.tasks: dict[str, Training | Running] = {}
        self.dropped = self._desk.dropped

    def connected(self, now: float) -> list[Action]:
        self._begin(now)
        for task in self.tasks.values():
            task.connected()
        return self.tick(now)

    def deliver(self, delivery: Delivery, now: float) -> list[Action]:
        self._begin(now)
        try:
            if task := self._route(delivery):
                task.advance()
        except ProtocolError as error:
            self._desk.actions += error.count(self.dropped, delivery)
        return self._end()

    def tick(self, now: float) -> list[Action]:
        self._begin(now)
        self._obey()
        for task in list(self.tasks.values()):
            task.advance()
        if abs(now - self._shown_at) >= STATUS_EVERY:
            self._show()
        return self._end()

    def set_roster(self, roster: Roster, now: float) -> list[Action]:
        self._begin(now)
        if roster.serial > self._desk.roster.serial:
            self._desk.take(roster)
            self._reconsider()
        return self.tick(now)

    def configure(self, settings: TaskSettings | RoundSettings, now: float) -> list[Action]:
        self._begin(now)
        self._settings = _whole(settings)
        self._desk.settings = self._settings.rounds
        self._reconsider()
        return self.tick(now)

    def wake_at(self) -> float:
        """When `tick` next has something to do, orders aside."""
        return min((task.wake_at for task in self.tasks.values()), default=math.inf)

    def status(self) -> tuple[TaskStatus, ...]:
        return tuple(task.status() for task in self.tasks.values())

    def publishes(self, subject: str) -> bool:
        """False once the task that published it is removed. With none on record, the subject names it."""
        task = self._desk.store.get(f"publisher/{subject}", str) or subject.partition(".")[0]
        return self._listed is None or task in self._listed

    def _begin(self, now: float) -> None:
        self._desk.now = now
        if self._listed is None:
            for key in self._desk.store.keys("status/"):
                self._desk.store.delete(key)
            self._reconsider()

    def _end(self) -> list[Action]:
        self._desk.store.commit()
        actions, self._desk.actions = self._desk.actions, []
        return actions

    def _reconsider(self) -> None:
        wanted = list(self._catalog(self._desk.roster, self._settings))
        listed, self._listed = self._listed or set(), {task.task for task in wanted}
        for name in listed - self._listed:
            self._stop(name)
        for running in list(self.tasks.values()):
            running.reconsider()
        for task in wanted:
            if isinstance(task, Train):
                self._train(task)
            elif not (isinstance(known := self.tasks.get(task.task), Running) and known.is_for(task)):
                train = partial(self._train_for, task.task)
                self.tasks[task.task] = Running(self._desk, task, train, self._model)

    def _stop(self, name: str) -> None:
        """A program takes with it the training that it started."""
        for stopped in name, *self._models_of.pop(name, ()):
            if task := self.tasks.pop(stopped, None):
                task.inbox.withdraw()
            self._desk.store.delete(f"status/{stopped}")
            self._shown.pop(stopped, None)

    def _train_for(self, program: str, task: Train) -> None:
        self._train(task)
        self._models_of.setdefault(program, set()).add(task.task)

    def _train(self, task: Train) -> None:
        known = self.tasks.get(task.task)
        if isinstance(known, Running):
            raise ValueError(f"{task.task} is a program; give the model another name")
        if known is None or not known.course.is_for(task):
            self.tasks[task.task] = Training(self._desk, task)

    def _model(self, name: str) -> NewModel | None:
        task = self.tasks.get(name)
        if not (isinstance(task, Training) and (lesson := task.course.lesson()).trained):
            return None
        return NewModel(name, task.course.versions.current, lesson.weights, lesson.context)

    def _route(self, delivery: Delivery) -> Training | Running | None:
        sender, body, roster = delivery.sender, delivery.body, self._desk.roster
        if delivery.kind == "update":
            parcel = wire.decode(body, wire.Parcel)
            intake.check_sender(roster, sender, parcel)
            task = self._task(parcel.capsules[0].header.rules.task)
            task.update(parcel)
        elif (delivery.kind, roster.role(sender)) == ("relaying", "relay"):
            self._desk.heard_relay(sender)
            return None
        elif roster.role(sender) != "site":
            raise ProtocolError("foreign", "only sites send that")
        elif delivery.kind == "abstain":
            abstention = wire.decode(body, wire.Abstention)
            task = self._task(abstention.task)
            task.abstention(sender, abstention)
        elif delivery.kind == "seen":
            seen = wire.decode(body, wire.Seen)
            if isinstance(task := self._task(seen.task), Training):
                task.seen(sender, seen.version)
        elif delivery.kind == "fetch":
            task = self._task(wire.decode(body, wire.Fetch).task)
            task.inbox.fetch(sender)
        elif delivery.kind in _REPLIES:
            return self._hear(sender, wire.decode(body, _REPLIES[delivery.kind]))
        else:
            raise ProtocolError(
                "unknown kind", "no such kind is known; is this gridagent older than the site's?"
            )
        return task

    def _hear(self, holder: str, reply: Reply) -> Training | Running | None:
        """A reply about no present cohort is normal: t holders have been quicker."""
        for task in self.tasks.values():
            for opening in task.openings:
                if opening.id == reply.cohort:
                    opening.hear(holder, reply)
                    return task
        return None

    def _task(self, name: str) -> Training | Running:
        if name not in self.tasks:
            raise ProtocolError("unknown task", f"there is no task {name!r}")
        return self.tasks[name]

    def _obey(self) -> None:
        """An order waits for its model, which after a restart a program may have yet to start."""
        store = self._desk.store
        if not any(order.task in self.tasks for order in store.get("orders", list[Order]) or []):
            return
        store.begin()
        orders = store.get("orders", list[Order]) or []
        for order in orders:
            if isinstance(task := self.tasks.get(order.task), Training):
                task.obey(order)
        store.put("orders", [order for order in orders if order.task not in self.tasks])

    def _show(self) -> None:
        self._shown_at = self._desk.now
        for status in self.status():
            if self._shown.get(status.task) != status:
                self._shown[status.task] = status
                self._desk.store.put(f"status/{status.task}", status)
