"""The rounds of one training task.

    idle       --its time has come--------------------------> collecting   the model is broadcast
    collecting --enough sites, and cut-off or all answered--> opening      cohorts stored, holders asked
    collecting --too few sites by the timeout---------------> collecting   a new round; updates are kept
    opening    --every cohort is opened or has failed-------> idle         one of:
        the sums are sound       they are mixed in by staleness, as a new version
        a sum is spoiled         it is left out, and its sites become suspects
        sites find the model     it is rolled back, as a new version; whoever was in the sums that made it
          far worse                becomes a suspect

Updates that miss their round wait for the next. Once the loss has converged, rounds give way to occasional
checks, which sum the loss alone, until it drifts. A pinned or finished task stays idle.
"""

import math
from typing import Literal

import msgspec

from gridagent.core.protocol.sums import wire
from gridagent.core.protocol.sums.programs import Train
from gridagent.core.protocol.sums.training import CHECK, TRAIN
from gridagent.core.times import span
from gridaggregator.rounds import cohorts
from gridaggregator.rounds.control import Order
from gridaggregator.rounds.course import Course
from gridaggregator.rounds.desk import Desk
from gridaggregator.rounds.inbox import Inbox
from gridaggregator.rounds.opening import Opening, Sum
from gridaggregator.rounds.pace import Pace
from gridaggregator.rounds.status import State, TaskStatus, some

# If the next call is this near, it brings the new model, which spares each site one download.
CALL_BRINGS_MODEL = 60.0
# Versions that a backup can lack: twenty years of a round a minute.
MAX_SKIPPED = 10**7


class _Stored(msgspec.Struct):
    phase: Literal["idle", "collecting", "opening"] = "idle"
    since: float = 0.0
    pause: float = 0.0
    sums: list[Sum] = []


class Training:
    def __init__(self, desk: Desk, task: Train) -> None:
        self._desk, self.name = desk, task.task
        self.inbox = Inbox(desk, self.name)
        self.course = Course(desk, task)
        self._pace = Pace()
        self._stored = stored = desk.store.get(f"round/{self.name}", _Stored) or _Stored()
        self.openings: list[Opening] = []
        self._resumed = stored.phase == "collecting"
        self._believed: set[str] = set()
        if self.course.is_new:
            self._interrupt()
        elif stored.phase == "opening":
            self.openings = [Opening(desk, total) for total in stored.sums]
        elif stored.phase == "collecting":
            stored.since = desk.now
            self._expect()
        elif self._halt() and self.inbox.head:
            self._call(step="")
        self.reconsider()

    def connected(self) -> None:
        self.inbox.broadcast()
        if self._stored.phase == "collecting":
            self.inbox.remind(self._sites, at_once=True)
        for opening in self.openings:
            opening.ask_again()

    def update(self, parcel: wire.Parcel) -> None:
        if not self.course.suspects.aside_until.keys().isdisjoint(parcel.sites):
            raise wire.ProtocolError("set aside", "that site is set aside")
        entry = self.inbox.accept(parcel)
        self._pace.answered(entry.sites, self._desk.now - entry.asked.time, entry.head == self.inbox.head)

    def abstention(self, site: str, abstention: wire.Abstention) -> None:
        if self.inbox.abstain(site, abstention):
            self._pace.answered([site], 0.0, current=True)

    def seen(self, site: str, version: int) -> None:
        """A site cannot prove this to a new aggregator. It costs a round, so each is believed only once."""
        if 0 <= version - self.course.versions.current <= MAX_SKIPPED and site not in self._believed:
            self._believed.add(site)
            self._desk.note(f"{self.name}: {site} has had version {version}, which this store did not make")
            self.course.skip_past(version)
            self._interrupt()
            self._call(step="")

    def reconsider(self) -> None:
        """The roster or the settings may have changed."""
        self.inbox.forget_strangers()
        self.course.reconsider()
        self._pace.expected.intersection_update(self._desk.roster.sites)
        head = self.inbox.head
        if self._stored.phase == "idle":
            self._stored.pause = min(self._stored.pause, self.course.pause)
        elif not (
            head
            and self._desk.terms.cover(head)
            and (head.least, head.fields) == (self.course.least, self.course.fields(head.step))
        ):
            self._desk.note(f"{self.name}: round {self.inbox.round} is abandoned, as its terms have changed")
            self._interrupt()

    def obey(self, order: Order) -> None:
        if self.course.obey(order):
            self._interrupt()
            self._call(step="")

    def advance(self) -> None:
        stored, now = self._stored, self._desk.now
        # A clock that is set back must not stretch a wait.
        stored.since = min(stored.since, now)
        if stored.phase == "collecting":
            if now >= self._close_at():
                self._close()
            elif now >= self._give_up_at():
                self._pace.end()
                self._start()
            else:
                self.inbox.remind(self._sites)
        if stored.phase == "opening":
            for opening in self.openings:
                opening.tick()
            if all(opening.done for opening in self.openings):
                self._settle()
        if stored.phase == "idle" and now >= self.wake_at:
            self._start()

    @property
    def wake_at(self) -> float:
        stored = self._stored
        if stored.phase == "opening":
            return min((opening.wake_at for opening in self.openings if not opening.done), default=0.0)
        if stored.phase == "collecting":
            return min(self._close_at(), self._give_up_at(), self.inbox.next_reminder)
        return math.inf if self._halt() else stored.since + stored.pause

    def status(self) -> TaskStatus:
        state, summary, missing = self._describe()
        status = self.course.status(state, summary, self.inbox.round)
        return msgspec.structs.replace(status, missing=tuple(missing), late=self._pace.late)

    def _halt(self) -> tuple[State, str] | None:
        roster = self._desk.roster
        if not roster.holders:
            return "waiting", f"waiting for key holders; a fleet needs {roster.min_cohort} sites to train"
        return self.course.halt()

    def _sites(self) -> list[str]:
        aside = self.course.suspects.aside_until
        return [site for site in self._desk.roster.sites if site not in aside]

    def _expect(self) -> None:
        settings, patient = self._desk.settings, self.course.trend.patient
        self._pace.begin(self._sites(), settings.cutoff, settings.schedule != "semi-async", patient)

    def _start(self) -> None:
        self.course.suspects.release(self._desk.now)
        self._resumed = False
        self._enter("collecting")
        self._expect()
        self._call(CHECK if self.course.trend.resting else TRAIN)

    def _call(self, step: str) -> None:
        course, settings, usual = self.course, self._desk.settings, self._pace.usual or 0.0
        version, lesson = course.versions.current, course.lesson()
        staleness = settings.max_staleness if settings.schedule == "semi-async" else 0
        self.inbox.close(before=version - staleness)
        self.inbox.call(
            wire.encode(lesson),
            course.fields(step),
            mode="training",
            step=step,
            least=course.least,
            version=version,
            recipe=lesson.recipe,
            aside=tuple(course.suspects.aside_until),
            # The search for a culprit needs updates one by one.
            linger=0.0 if course.suspects.spoiled else min(max(1.0, usual / 8), 60.0),
            usual=usual,
        )

    def _give_up_at(self) -> float:
        settings = self._desk.settings
        # If the store came from a backup, sites have seen later calls and will never answer this one.
        ignored = self._resumed and not self.inbox.heard
        return self._stored.since + min(settings.timeout, 4 * settings.retry if ignored else math.inf)

    def _close_at(self) -> float:
        settings, since = self._desk.settings, self._stored.since
        if len(self.inbox.waiting) < self.course.least:
            return math.inf
        if not self._pace.expected:
            return since
        return since + min(
            settings.timeout, self._pace.cutoff if settings.schedule == "semi-async" else math.inf
        )

    def _close(self) -> None:
        desk, least, waiting = self._desk, self.course.least, self.inbox.entries
        self._pace.end()
        admitted = self.course.suspects.admit(waiting, least, seed=self.inbox.round)
        chosen = cohorts.by_version(admitted, least, desk.roster.max_sites)
        self._stored.sums = [Sum.of(desk, entries) for entries in chosen]
        self.inbox.spend([entry for entries in chosen for entry in entries])
        self.inbox.drop(self.inbox.entries, "this round's cohort was chosen without it")
        self.course.expose([site for entries in chosen for entry in entries for site in entry.sites])
        self._stored.phase = "opening"
        self._save()
        self.openings = [Opening(desk, total) for total in self._stored.sums]

    def _settle(self) -> None:
        course, stored = self.course, self._stored
        before, seconds = course.versions.current, self._desk.now - stored.since
        stragglers = self._desk.settings.schedule == "semi-async" and bool(self._pace.late)
        if course.settle(self.openings, self.inbox.round, seconds, stragglers) == "rolled back":
            self.inbox.close()
        aside = course.suspects.aside_until.keys()
        self.inbox.drop([e for e in self.inbox.entries if not aside.isdisjoint(e.sites)], "it is set aside")
        failed = not any(opening.values is not None for opening in self.openings)
        self._enter("idle", max(course.pause, self._desk.settings.retry if failed else 0.0))
        if course.versions.current != before and (self._halt() or stored.pause > CALL_BRINGS_MODEL):
            self._call(step="")

    def _interrupt(self) -> None:
        """Abandon whatever is under way. Capsules that were in a cohort are never used again."""
        self.inbox.close()
        self._enter("idle")

    def _enter(self, phase: Literal["idle", "collecting"], pause: float = 0.0) -> None:
        stored = self._stored
        stored.phase, stored.since, stored.pause, stored.sums = phase, self._desk.now, pause, []
        self.openings = []
        self._save()

    def _save(self) -> None:
        self._desk.store.put(f"round/{self.name}", self._stored)

    def _describe(self) -> tuple[State, str, list[str]]:
        stored, least = self._stored, self.course.least
        if stored.phase == "opening":
            holders = sorted(
                {name for opening in self.openings if not opening.done for name in opening.silent}
            )
            return (
                "opening",
                f"round {self.inbox.round} is waiting for the key holders {some(holders)}",
                holders,
            )
        if stored.phase == "collecting":
            silent, count = self.inbox.silent(self._sites()), len(self.inbox.waiting)
            missing = [site for site in silent if site not in self.inbox.heard]
            text = f"round {self.inbox.round} has {count} of the {least} updates that a sum needs"
            if count >= least:
                text = f"round {self.inbox.round} has {count} updates"
            if missing:
                text += f"; no answer yet from {some(missing)}"
            if abstaining := [site for site in silent if site in self.inbox.heard]:
                text += f"; nothing to add at {some(abstaining)}"
            return "collecting" if count >= least else "waiting", text, missing
        if halt := self._halt():
            return *halt, []
        if self.course.trend.resting:
            every = span(self._desk.settings.check_interval)
            return "resting", f"resting, since the loss has converged; it is checked every {every}", []
        return "idle", f"between rounds, which are {span(stored.pause)} apart", []
