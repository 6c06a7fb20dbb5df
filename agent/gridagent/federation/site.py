"""A site's side of every round. Each task is in one of these states for the newest call that it has seen:

    called    --not ready, or set aside----------> abstained   Abstention sent
    called    --ready----------------------------> working     counter stored, then a Job handed out
    abstained --ready now, or a Reminder---------> working
    working   --the job has nothing, or fails----> abstained   Abstention sent
    working   --the job is done------------------> answered    Parcel and carry stored, then the Parcel sent
    answered  --a Reminder-----------------------> answered    the stored bytes sent again

A newer call makes the state `called` again. A job that is under way still finishes and is sent, since a
late update is of use; the site then starts on the newest call. No call is ever answered twice.
"""

import secrets
from collections import Counter
from collections.abc import Callable
from typing import Literal

import msgspec

from gridagent.core.protocol.identity import Identity
from gridagent.core.protocol.messages import Delivery
from gridagent.core.protocol.names import AGGREGATOR
from gridagent.core.protocol.roster import Roster
from gridagent.core.protocol.sums import wire
from gridagent.core.protocol.sums.actions import Action, NewModel, Note, Send
from gridagent.core.protocol.sums.cipher import Cipher, Paillier, Terms
from gridagent.core.protocol.sums.store import Store
from gridagent.core.protocol.sums.training import Lesson, read_lesson
from gridagent.core.protocol.sums.wire import ProtocolError
from gridagent.federation.holder import Holder
from gridagent.federation.jobs import Answer, Job
from gridagent.federation.ledger import Ledger
from gridagent.federation.status import SiteStatus, SiteTask
from gridagent.federation.update import Memory

MAX_TASKS = 256

Work = Job | wire.Notice
Actions = list[Action | Work]


class _Task(msgspec.Struct):
    name: str
    call: wire.Call | None = None
    state: Literal["idle", "called", "unready", "abstained", "working", "answered"] = "idle"
    busy: bool = False
    notices: dict[str, wire.Notice] = {}
    story: str = "has had no call"
    time: float | None = None


class _Model(msgspec.Struct):
    version: int
    lesson: Lesson


class Site:
    """`ready(task)` is a cheap test of whether a job is worth starting.

    With `least_noise` above 0, the site trains only under differential privacy at least that strong.
    """

    def __init__(
        self,
        identity: Identity,
        roster: Roster,
        store: Store,
        ready: Callable[[str], bool] = lambda task: True,
        least_noise: float = 0.0,
        cipher: Callable[[Terms], Cipher] = Paillier,
    ) -> None:
        self.name = identity.name
        self.dropped: Counter[str] = Counter()
        self._identity, self._store, self._ready, self._cipher = identity, store, ready, cipher
        self._least_noise = least_noise
        self._ledger = Ledger(store)
        self._tasks: dict[str, _Task] = {}
        self._take(roster)
        if store.get("authority", bytes) != roster.authority:
            self._leave_old_fleet()

    def deliver(self, delivery: Delivery, now: float) -> Actions:
        try:
            if delivery.sender != AGGREGATOR:
                raise ProtocolError("foreign", "only the aggregator speaks to a site")
            return self._dispatch(delivery.kind, delivery.body, now)
        except ProtocolError as error:
            return [*error.count(self.dropped, delivery)]

    def finished(self, work: Work, result: Answer | BaseException | None, now: float) -> Actions:
        task = self._tasks[work.task if isinstance(work, wire.Notice) else work.header.rules.task]
        task.busy = False
        actions: Actions = []
        if isinstance(result, BaseException):
            actions.append(Note(f"{task.name}: could not do its part: {result}", warning=True))
        if isinstance(work, wire.Notice):
            self._store.put(f"task/heard/{work.task}/{work.step}", work.serial)
            self._store.commit()
        elif isinstance(result, Answer):
            actions += self._answer(task, work, result, now)
        elif work.call == task.call:
            actions += self._abstain(
                task, work.call, "it has nothing to add" if result is None else str(result), now
            )
        return actions + self._advance(task, now)

    def tick(self, now: float) -> Actions:
        return [action for task in self._tasks.values() for action in self._advance(task, now)]

    def set_roster(self, roster: Roster, now: float) -> Actions:
        if roster.serial > self._roster.serial:
            self._take(roster)
        return self.tick(now)

    def forget_calls(self) -> None:
        """After the store has failed, trust nothing that it may not hold."""
        for task in self._tasks.values():
            task.call, task.state = None, "idle"

    def model(self, task: str) -> NewModel | None:
        held = self._store.get(f"task/model/{task}", _Model)
        return NewModel(task, held.version, held.lesson.weights, held.lesson.context) if held else None

    def status(self) -> SiteStatus:
        heads = [(task, task.call.signed.head) for task in self._tasks.values() if task.call]
        return SiteStatus(
            holder=any(holder.name == self.name for holder in self._roster.holders),
            tasks=tuple(
                SiteTask(task.name, head.version, head.round, task.story, task.time) for task, head in heads
            ),
            dropped=dict(self.dropped),
        )

    def _take(self, roster: Roster) -> None:
        self._roster, self._terms = roster, Terms.of(roster)
        self._holder = Holder(self._identity, roster, self._terms, self._cipher(self._terms), self._ledger)

    def _leave_old_fleet(self) -> None:
        """The holder's key and ledger stay, as they must stay together."""
        for key in self._store.keys("task/"):
            self._store.delete(key)
        self._store.put("authority", self._roster.authority)
        self._store.commit()

    def _dispatch(self, kind: str, body: bytes, now: float) -> Actions:
        match kind.partition("/")[0]:
            case "call":
                return self._called(wire.decode(body, wire.Call), now)
            case "notice":
                return self._told(wire.decode(body, wire.Notice), now)
            case "remind":
                return self._reminded(wire.decode(body, wire.Reminder), now)
            case "agree":
                return [*self._holder.agree(wire.decode(body, wire.Cohort))]
            case "open":
                return [*self._holder.open(wire.decode(body, wire.Unlock))]
            case "dropped":
                told = wire.decode(body, wire.Dropped)
                return [Note(f"{told.task}: the update for round {told.round} was not used: {told.reason!r}")]
        raise ProtocolError(
            "unknown kind", "no such kind is known; is this gridagent older than the fleet's?"
        )

    def _task(self, name: str) -> _Task:
        if name not in self._tasks and len(self._tasks) >= MAX_TASKS:
            raise ProtocolError("too many tasks", f"a site takes part in at most {MAX_TASKS} tasks")
        return self._tasks.setdefault(name, _Task(name))

    def _called(self, call: wire.Call, now: float) -> Actions:
        head = call.verify(self._roster)
        task = self._task(head.task)
        if task.call and head.serial == task.call.signed.head.serial:
            return []
        if head.serial < (self._store.get(f"task/called/{task.name}", int) or 0):
            raise ProtocolError("replayed", "a later call has been seen")
        lesson = read_lesson(call) if head.mode == "training" else None
        news = [*self._check_number(head, lesson), *self._keep_model(head, lesson)] if lesson else []
        self._store.put(f"task/called/{task.name}", head.serial)
        self._store.commit()
        task.call, task.time = call, now
        if not head.fields:
            task.state, task.story = "idle", "has the fleet's model; no round is open"
        elif self._store.get(f"task/answered/{task.name}", int) == head.serial:
            task.state, task.story = "answered", "has sent its update"
        else:
            task.state = "called"
        return self._advance(task, now) + news

    def _check_number(self, head: wire.Head, lesson: Lesson) -> Actions:
        """Only the sites know which numbers an aggregator used after the backup that it runs from."""
        key, called = f"task/highest/{head.task}", (head.version, wire.digest(lesson.parameters))
        highest = self._store.get(key, tuple[int, bytes]) or called
        if head.version <= highest[0] and called != highest:
            return [Send(AGGREGATOR, "seen", wire.encode(wire.Seen(head.task, highest[0])))]
        self._store.put(key, called)
        return []

    def _keep_model(self, head: wire.Head, lesson: Lesson) -> Actions:
        held = self._store.get(f"task/model/{head.task}", _Model)
        known = held and (held.version, held.lesson.parameters) == (head.version, lesson.parameters)
        if known or not lesson.trained:
            return []
        self._store.put(f"task/model/{head.task}", _Model(head.version, lesson))
        return [NewModel(head.task, head.version, lesson.weights, lesson.context)]

    def _told(self, notice: wire.Notice, now: float) -> Actions:
        task = self._task(notice.task)
        waiting = task.notices.get(notice.step)
        if waiting is None and len(task.notices) >= MAX_TASKS:
            raise ProtocolError("too many notices", f"{MAX_TASKS} notices of {task.name} are waiting already")
        if waiting is None or notice.serial > waiting.serial:
            task.notices[notice.step] = notice
        return self._advance(task, now)

    def _reminded(self, reminder: wire.Reminder, now: float) -> Actions:
        task = self._task(reminder.task)
        if task.call is None or task.call.signed.head.serial < reminder.serial:
            return [Send(AGGREGATOR, "fetch", wire.encode(wire.Fetch(task.name)))]
        if task.call.signed.head.serial > reminder.serial:
            return []
        if task.state == "answered" and (parcel := self._store.get(f"task/parcel/{task.name}", bytes)):
            # Straight to the aggregator: it may be the relay that failed.
            return [Send(AGGREGATOR, "update", parcel)]
        if task.state in ("abstained", "unready"):
            task.state = "called"
        return self._advance(task, now)

    def _advance(self, task: _Task, now: float) -> Actions:
        if task.busy:
            return []
        while task.notices and self._ready(task.name):
            notice = task.notices.pop(min(task.notices.values(), key=lambda notice: notice.serial).step)
            if notice.serial > (self._store.get(f"task/heard/{task.name}/{notice.step}", int) or 0):
                task.busy = True
                return [notice]
        if task.call is None or task.state not in ("called", "unready"):
            return []
        if objection := self._objection(task.call):
            actions = self._abstain(task, task.call, objection, now) if task.state == "called" else []
            task.state = "unready"
            return actions
        # Following the clock, a counter stays new even if the store is restored from a backup.
        counter = max((self._store.get("counter", int) or 0) + 1, int(now * 1000))
        self._store.put("counter", counter)
        self._store.commit()
        task.state, task.busy, task.story, task.time = "working", True, "is working on its update", now
        memory = self._store.get(f"task/memory/{task.name}", Memory) or Memory()
        return [
            Job(
                self._terms,
                task.call.signed.head.header(self.name, counter),
                task.call,
                memory,
                secrets.randbits(32),
            )
        ]

    def _objection(self, call: wire.Call) -> str | None:
        head = call.signed.head
        if not self._ready(head.task):
            return "it has no data for this task yet"
        if self.name in call.aside and head.mode != "training":
            return "it is in none of the groups that are asked"
        if self.name in call.aside:
            return "the aggregator has set this site aside, because sums with its updates were spoiled"
        if not self._terms.cover(head):
            return "its roster is not the one that the aggregator has"
        if self._roster.role(self.name) != "site":
            return "it is no longer on the roster"
        if head.least < self._roster.min_cohort:
            return "the call allows smaller cohorts than the roster does"
        if head.mode == "groups" and not any(self.name in group for group in self._roster.groups.values()):
            return "it is in no group"
        if head.mode == "training" and self._least_noise:
            noise = read_lesson(call).noise
            if noise is None or noise.multiplier < self._least_noise:
                return "the fleet trains with less noise than least_noise demands"
        return None

    def _abstain(self, task: _Task, call: wire.Call, why: str, now: float) -> Actions:
        task.state, task.story, task.time = "abstained", f"abstains: {why}", now
        return [Send(AGGREGATOR, "abstain", wire.encode(wire.Abstention(task.name, call.signed.head.serial)))]

    def _answer(self, task: _Task, job: Job, answer: Answer, now: float) -> Actions:
        head = job.call.signed.head
        encrypted = answer.encrypted
        capsule = wire.Capsule.sign(self._identity, job.header, encrypted.shares, encrypted.digest)
        parcel = wire.encode(wire.Parcel((capsule,), encrypted.ciphertexts))
        self._store.put(f"task/parcel/{task.name}", parcel)
        self._store.put(f"task/answered/{task.name}", head.serial)
        self._store.put(f"task/memory/{task.name}", answer.memory)
        self._store.commit()
        if task.call and task.call.signed.head.serial == head.serial:
            task.state, task.story, task.time = "answered", "has sent its update", now
        if self._roster.role(self.name) != "site":
            return []
        upstream = self._roster.upstream(self.name)
        sent = Send(AGGREGATOR if upstream in (task.call or job.call).bypass else upstream, "update", parcel)
        if head.mode != "training":
            return [sent]
        return [sent, Note(f"{task.name}: sent its encrypted update for round {head.round}")]
