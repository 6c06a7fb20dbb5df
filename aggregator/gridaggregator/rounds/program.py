"""Runs one program, a generator, step by step.

    running    --it yields Ask-------------------------> collecting   a call is broadcast
    collecting --all have answered, or the wait is up--> opening      whole groups, or all who answered
    opening    --every cohort is opened or has failed--> running      it is sent the Totals
    running    --it yields Sleep-----------------------> sleeping --the time comes--> running
    running    --it returns----------------------------> finished
    running    --it raises-----------------------------> failed   --a minute passes--> running, from its top

A generator cannot be stored, so a restart abandons every capsule and runs the program from its top.
"""

import math
import sqlite3
from collections.abc import Callable
from typing import Any, Literal, TypeVar

import numpy as np

from gridagent.core.protocol.names import EVERYONE, check_name
from gridagent.core.protocol.roster import Roster
from gridagent.core.protocol.sums import wire
from gridagent.core.protocol.sums.actions import NewModel
from gridagent.core.protocol.sums.programs import Announce, Ask, Program, Publish, Sleep, Steps, Totals, Train
from gridagent.core.times import iso
from gridaggregator.rounds import cohorts
from gridaggregator.rounds.desk import Desk
from gridaggregator.rounds.inbox import Entry, Inbox
from gridaggregator.rounds.opening import Opening, Sum
from gridaggregator.rounds.status import TaskStatus, some

RESTART_AFTER = 60.0

T = TypeVar("T")
Models = Callable[[str], NewModel | None]


class _View:
    """The `Fleet` that a program sees."""

    def __init__(self, desk: Desk, task: str, model: Models) -> None:
        self._desk, self._prefix, self._model = desk, f"remembered/{task}/", model

    @property
    def now(self) -> float:
        return self._desk.now

    @property
    def roster(self) -> Roster:
        return self._desk.roster

    def model(self, task: str) -> NewModel | None:
        return self._model(task)

    def recall(self, key: str, kind: type[T]) -> T | None:
        return self._desk.store.get(self._prefix + key, kind)

    def remember(self, key: str, value: object) -> None:
        self._desk.store.put(self._prefix + key, value)


class Running:
    def __init__(self, desk: Desk, program: Program, train: Callable[[Train], None], model: Models) -> None:
        self._desk, self._program, self._train, self.name = desk, program, train, program.task
        self._view = _View(desk, self.name, model)
        self.inbox = Inbox(desk, self.name)
        self.inbox.withdraw()
        self.openings: list[Opening] = []
        self.result: Any = None
        self.error: Exception | None = None
        self._steps: Steps[Any] | None = None
        self._phase: Literal["idle", "collecting", "opening", "finished", "failed"] = "idle"
        self._until = desk.now
        self._ask = Ask("", b"", ())
        self._sums = 0
        self._invited: list[str] = []
        self._awaited: set[str] = set()
        self._missing: list[str] = []
        self._late: tuple[str, ...] = ()

    def is_for(self, program: Program) -> bool:
        return program.settings == self._program.settings

    def connected(self) -> None:
        store = self._desk.store
        for key in store.keys(f"notice/{self.name}/"):
            self._desk.send(EVERYONE, key, store.get(key, wire.Notice), retain=True)
        if self._phase == "collecting":
            self.inbox.broadcast()
            self.inbox.remind(lambda: self._invited, at_once=True)
        for opening in self.openings:
            opening.ask_again()

    def update(self, parcel: wire.Parcel) -> None:
        self._awaited.difference_update(self.inbox.accept(parcel).sites)

    def abstention(self, site: str, abstention: wire.Abstention) -> None:
        if self.inbox.abstain(site, abstention):
            self._awaited.discard(site)

    def reconsider(self) -> None:
        self.inbox.forget_strangers()
        self._invited = [site for site in self._invited if site in self._desk.roster.by_name]
        self._awaited.intersection_update(self._invited)
        head = self.inbox.head
        if self._phase in ("collecting", "opening") and head and not self._desk.terms.cover(head):
            self._call(self._ask)

    def advance(self) -> None:
        now = self._desk.now
        if self._phase == "collecting":
            self._until = min(self._until, now + self._ask.wait)
            if now < self._until and (self._awaited or self.inbox.head is None):
                self.inbox.remind(lambda: self._invited)
            else:
                self._close()
        if self._phase == "opening":
            for opening in self.openings:
                opening.tick()
            if all(opening.done for opening in self.openings):
                self._resume(self._totals())
        elif self._phase in ("idle", "failed") and now >= self._until:
            self._resume(None)

    @property
    def wake_at(self) -> float:
        if self._phase == "opening":
            return min((opening.wake_at for opening in self.openings if not opening.done), default=0.0)
        if self._phase == "collecting":
            return min(self._until, self.inbox.next_reminder)
        return math.inf if self._phase == "finished" else self._until

    def status(self) -> TaskStatus:
        missing = self.inbox.silent(self._invited) if self._phase == "collecting" else self._missing
        summary = {
            "collecting": f"collecting answers to {self._ask.step}",
            "opening": f"waiting for the key holders to open {self._ask.step}",
            "idle": f"idle until {iso(min(self._until, 2.0**37))}",
            "finished": "finished",
            "failed": f"failed, and will start again: {self.error}",
        }[self._phase]
        if missing:
            summary += f"; no answer from {some(missing)}"
            if out := [name for name, group in self._groups().items() if not set(group).isdisjoint(missing)]:
                summary += f", which leaves out the group {some(out)}"
        return TaskStatus(
            task=self.name,
            state=self._phase,
            summary=summary,
            round=self.inbox.round,
            rounds_done=self._sums,
            missing=tuple(missing),
            late=self._late,
        )

    def _groups(self) -> dict[str, tuple[str, ...]]:
        """Those that the present question is put to."""
        ask, groups = self._ask, self._desk.roster.groups
        return {name: group for name, group in groups.items() if ask.groups and name in (ask.among or groups)}

    def _resume(self, reply: Totals | None) -> None:
        desk, self.openings = self._desk, []
        try:
            self._steps = steps = self._steps or self._program.run(self._view)
            while not self._take(steps.send(reply)):
                reply = None
        except StopIteration as end:
            self._phase, self.result = "finished", end.value
        except sqlite3.Error:
            raise
        except Exception as error:  # noqa: BLE001 - one program's fault must not stop the other tasks
            self._phase, self._until, self._steps, self.error = (
                "failed",
                desk.now + RESTART_AFTER,
                None,
                error,
            )
            desk.note(f"{self.name}: failed, and will start again: {error!r}", warning=True)
        if self._phase != "collecting":
            self.inbox.withdraw()

    def _take(self, step: Any) -> bool:
        """True if the program must now wait."""
        desk = self._desk
        match step:
            case Ask():
                self._call(step)
            case Sleep():
                self._phase, self._until = "idle", step.until
            case Announce():
                serial = desk.serial_after(desk.store.get("notices", int) or 0)
                key = f"notice/{self.name}/{check_name(step.step, 'step')}"
                notice = wire.Notice(self.name, step.step, serial, step.payload)
                desk.store.put("notices", serial)
                desk.store.put(key, notice)
                desk.send(EVERYONE, key, notice, retain=True)
            case Train():
                self._train(step)
            case Publish():
                desk.store.put(f"publisher/{step.subject}", self.name)
                desk.actions.append(step)
            case _:
                desk.actions.append(step)
        return isinstance(step, Ask | Sleep)

    def _call(self, ask: Ask) -> None:
        desk, roster = self._desk, self._desk.roster
        self._ask, self._phase, self._until, self.openings = ask, "collecting", desk.now + ask.wait, []
        self._invited = (
            [s for group in self._groups().values() for s in group] if ask.groups else [*roster.sites]
        )
        self._awaited = set(self._invited)
        if roster.holders and self._invited:
            mode: wire.Mode = "groups" if ask.groups else "any"
            self.inbox.call(
                ask.payload,
                ask.fields,
                mode=mode,
                step=ask.step,
                least=roster.min_cohort,
                aside=tuple(site for site in roster.sites if site not in self._awaited),
            )
        else:
            # Nobody can answer. The wait still passes, so that a program that asks in a loop does not spin.
            self.inbox.withdraw()

    def _close(self) -> None:
        desk, roster, waiting = self._desk, self._desk.roster, self.inbox.waiting
        self._missing = [site for site in self._invited if site not in waiting]
        self._late = tuple(site for site in self._missing if site in self._awaited)
        parts: list[list[Entry]] = [[entry] for entry in self.inbox.entries]
        if self._ask.groups:
            whole = [group for group in self._groups().values() if all(site in waiting for site in group)]
            parts = [[waiting[site] for site in group] for group in whole]
        chosen = parts
        if not (self._ask.groups and self._ask.apart):
            packed = cohorts.within(parts, len, roster.min_cohort, roster.max_sites)
            chosen = [[entry for part in cohort for entry in part] for cohort in packed]
        self.inbox.spend([entry for entries in chosen for entry in entries])
        self.inbox.drop(self.inbox.entries, "too few other sites, or not all of its group, answered")
        self.inbox.close()
        self._phase, self.openings = "opening", [Opening(desk, Sum.of(desk, entries)) for entries in chosen]

    def _totals(self) -> Totals:
        opened = [(opening.sites, opening.values) for opening in self.openings if opening.values]
        for opening in self.openings:
            if opening.problem:
                self._desk.note(
                    f"{self.name}: a sum for {self._ask.step} is discarded: {opening.problem}", True
                )
        self._sums += bool(opened)
        names = opened[0][1] if opened else ()
        group_of = {group[0]: name for name, group in self._groups().items()}
        apart = self._ask.groups and self._ask.apart
        return Totals(
            values={name: np.sum([values[name] for _, values in opened], axis=0) for name in names},
            sites=tuple(site for sites, _ in opened for site in sites),
            missing=tuple(self._missing),
            groups={group_of[sites[0]]: values for sites, values in opened if apart and sites[0] in group_of},
        )
