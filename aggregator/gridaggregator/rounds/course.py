"""What a training task has learned so far, and what each round's sums do to that."""

import math
from typing import Literal

import msgspec
import numpy as np

from gridagent.core.protocol.sums import wire
from gridagent.core.protocol.sums.programs import Train
from gridagent.core.protocol.sums.training import CHECK, Lesson, Noise, update_fields
from gridaggregator.rounds import mixing, privacy
from gridaggregator.rounds.control import Order
from gridaggregator.rounds.desk import Desk
from gridaggregator.rounds.mixing import Tally
from gridaggregator.rounds.opening import Opening
from gridaggregator.rounds.status import RoundReport, State, TaskStatus, some
from gridaggregator.rounds.suspects import Suspects
from gridaggregator.rounds.trend import Trend
from gridaggregator.rounds.versions import Versions

KEPT_REPORTS = 200
FIRST_MAX_EXAMPLES = 2048
# A loss that has all but vanished may double by chance, so a jump must also be this share of the first loss.
JUMP_MARGIN = 0.05

Outcome = Literal["trained", "checked", "rolled back", "nothing"]


class _Stored(msgspec.Struct):
    """`unproven` maps each version that no site has validated yet to the sites whose sums made it."""

    lineage: bytes = b""
    rounds_done: int = 0
    pinned: bool = False
    first_loss: float | None = None
    loss: float | None = None
    max_examples: int = FIRST_MAX_EXAMPLES
    unproven: dict[int, list[str]] = {}
    trend: Trend = msgspec.field(default_factory=Trend)
    suspects: Suspects = msgspec.field(default_factory=Suspects)
    rho: dict[str, float] = {}
    exposed: bool = False
    history: list[RoundReport] = []


def _lineage(task: Train) -> bytes:
    return wire.digest((task.architecture, task.context))


class Course:
    def __init__(self, desk: Desk, task: Train) -> None:
        self._desk, self._task, self._name = desk, task, task.task
        self.versions = Versions(desk.store, self._name)
        self._stored = old = desk.store.get(f"course/{self._name}", _Stored) or _Stored()
        lineage = _lineage(task)
        self.is_new = old.lineage != lineage
        if self.is_new:
            # Privacy, once spent, stays spent.
            self._stored = _Stored(lineage, suspects=old.suspects, rho=old.rho, exposed=old.exposed)
            self.versions.start_afresh(task.initial, desk.now)
            self._save()
        self.trend, self.suspects = self._stored.trend, self._stored.suspects

    def is_for(self, task: Train) -> bool:
        return self._stored.lineage == _lineage(task)

    @property
    def least(self) -> int:
        roster, private = self._desk.roster, self._desk.settings.privacy
        return max(roster.min_cohort, private.cohort if private else 0)

    @property
    def pause(self) -> float:
        """Seconds from the end of one round to the next. The first check of a rest comes as a round would."""
        settings = self._desk.settings
        return settings.check_interval if self.trend.baseline else settings.interval

    def fields(self, step: str) -> wire.Fields:
        bound = self._desk.settings.bound
        return update_fields(step, self._task.initial.size, bound, self._noise, self.least)

    @property
    def _noise(self) -> Noise | None:
        private = self._desk.settings.privacy
        return Noise(private.clip, private.noise) if private else None

    def lesson(self) -> Lesson:
        settings, stored = self._desk.settings, self._stored
        return Lesson(
            architecture=self._task.architecture,
            context=self._task.context,
            parameters=self.versions.parameters(self.versions.current),
            trained=self.versions.kept[self.versions.current].origin != "untrained",
            epochs=0 if settings.schedule == "fedsgd" else settings.epochs,
            step_size=settings.step_size,
            max_examples=settings.max_examples or stored.max_examples,
            jump=settings.jump,
            margin=JUMP_MARGIN * (stored.first_loss or 0.0),
            noise=self._noise,
        )

    def halt(self) -> tuple[State, str] | None:
        """Why no round should start, if none should."""
        settings, stored, private = self._desk.settings, self._stored, self._desk.settings.privacy
        if stored.pinned:
            return "pinned", f"pinned at version {self.versions.current}; unpin it to train on"
        if settings.rounds is not None and stored.rounds_done >= settings.rounds:
            return "finished", f"finished its {settings.rounds} rounds"
        if self.least > self._desk.roster.max_sites:
            return "waiting", "the privacy cohort is larger than the roster's max_sites; lower it"
        if private and private.budget < math.inf:
            after = max(stored.rho.values(), default=0.0) + privacy.rho(private.noise)
            if privacy.epsilon(after, private.delta) > private.budget:
                return (
                    "finished",
                    f"finished, as another round would pass the privacy budget of {private.budget:g}",
                )
        return None

    def expose(self, sites: list[str]) -> None:
        """Account for sums before they are asked for: one that is abandoned might yet be opened."""
        if private := self._desk.settings.privacy:
            for site in sites:
                self._stored.rho[site] = self._stored.rho.get(site, 0.0) + privacy.rho(private.noise)
        else:
            self._stored.exposed = True
        self._save()

    def settle(self, openings: list[Opening], round: int, seconds: float, stragglers: bool) -> Outcome:
        tallies = [tally for opening in openings if (tally := self._read(opening, round))]
        outcome: Outcome = "nothing"
        # Only sites that started from an unproven version can speak for or against it.
        witnessed = [v for tally in tallies for v in tally.versions if v in self._stored.unproven]
        if witnessed and sum(tally.votes for tally in tallies) > len(witnessed) / 2 + 0.25:
            self._reject(max(witnessed))
            outcome = "rolled back"
        elif tallies:
            self._stored.loss = mixing.loss(tallies)
            self._vouch(tallies, max(witnessed, default=-1))
            if openings[0].head.step == CHECK:
                self._check(tallies)
                outcome = "checked"
            else:
                self._train(tallies, round, seconds, stragglers)
                outcome = "trained"
        self._save()
        return outcome

    def obey(self, order: Order) -> bool:
        """True if the order ends the round, whose call it has made untrue."""
        stored, number = self._stored, order.version
        if number is not None and number not in self.versions.kept:
            self._note(f"cannot return to version {number}, which is no longer kept", warning=True)
            return False
        match order.verb:
            case "reinstate":
                self.suspects.forget([order.site])
                self._note(f"the operator has reinstated {order.site}")
            case "unpin":
                stored.pinned = False
                self.trend.resume()
                self._note("the operator has unpinned the model")
            case "pin":
                stored.pinned = True
                self._note(f"the operator has pinned version {number}")
        if number is not None and number != self.versions.current:
            self._restore(number, "by the operator")
        self._save()
        return order.verb != "unpin"

    def skip_past(self, number: int) -> None:
        """A store from a backup is a rollback too, so its model takes a number that was never used."""
        self._restore(self.versions.current, "from a backup", after=number)
        self._save()

    def reconsider(self) -> None:
        if self.trend.resting and (self._noise or self._desk.settings.rounds):
            self.trend.resume()
        members, suspects = self._desk.roster.by_name, self.suspects
        suspects.forget([site for site in (*suspects.spoiled, *suspects.aside_until) if site not in members])
        self.trend.trained.intersection_update(members)

    def status(self, state: State, summary: str, round: int) -> TaskStatus:
        stored, suspects, private = self._stored, self.suspects, self._desk.settings.privacy
        if suspects.aside_until:
            summary += f"; set aside for spoiling sums: {some(list(suspects.aside_until))}"
        if suspects.spoiled and len(self.trend.trained | suspects.spoiled.keys()) <= self.least:
            summary += "; a sum was spoiled, and with so few sites the culprit is unknown"
        elif suspects.spoiled:
            summary += f"; looking for the cause of a spoiled sum among {some(list(suspects.spoiled))}"
        epsilon = None
        if private and stored.exposed:
            summary += "; no epsilon holds, since earlier rounds had no noise"
        elif private:
            epsilon = privacy.epsilon(max(stored.rho.values(), default=0.0), private.delta)
        return TaskStatus(
            task=self._name,
            state=state,
            summary=summary,
            round=round,
            rounds_done=stored.rounds_done,
            version=self.versions.current,
            pinned=stored.pinned,
            loss=stored.loss,
            set_aside=tuple(suspects.aside_until),
            suspects=tuple(suspects.spoiled),
            epsilon=epsilon,
            history=tuple(stored.history),
        )

    def _read(self, opening: Opening, round: int) -> Tally | None:
        problem, blamed = opening.problem, opening.blamed
        if problem is None:
            try:
                return mixing.read(opening)
            except ValueError as error:
                problem, blamed = str(error), opening.sites
        self._note(
            f"round {round}: the sum of {len(opening.sites)} sites is discarded: {problem}", warning=True
        )
        self._blame(blamed)
        return None

    def _blame(self, sites: list[str], jumped: bool = False) -> None:
        until = self._desk.now + self._desk.settings.set_aside
        if sites and (culprit := self.suspects.blame(sites, until, jumped)):
            self._note(
                f"{culprit} is set aside: sums are spoiled with it, and sound without it", warning=True
            )

    def _vouch(self, tallies: list[Tally], proven: int) -> None:
        unproven, loss = self._stored.unproven, self._stored.loss
        makers = [site for number in list(unproven) if number <= proven for site in unproven.pop(number)]
        if loss is not None:
            self.versions.vouch(max(proven, *(tally.version for tally in tallies)), loss)
        # Under differential privacy nothing is validated, so a sum that opens has to count as sound.
        delayed = self.suspects.jumped and loss is not None
        self.suspects.clear(makers if delayed else [site for tally in tallies for site in tally.sites])

    def _reject(self, number: int) -> None:
        makers = {site for made, sites in self._stored.unproven.items() if made <= number for site in sites}
        self._note(f"most sites find version {number} far worse than the one before", warning=True)
        self._restore(self.versions.last_sound(before=min(self._stored.unproven)), "as the loss jumped")
        self._blame(sorted(makers), jumped=True)

    def _restore(self, number: int, why: str, after: int = -1) -> None:
        versions, now, keep = self.versions, self._desk.now, self._desk.settings.keep_versions
        old = versions.kept[number]
        origin = old.origin if old.origin == "untrained" else f"version {number}, restored {why}"
        new = versions.add(versions.weights(number), now, origin, keep, old.loss, after)
        self._stored.unproven.clear()
        self._stored.loss = old.loss
        self.trend.resume()
        self._note(f"rolled back to the weights of version {number}, as version {new}")

    def _check(self, tallies: list[Tally]) -> None:
        loss, examples = self._stored.loss, mixing.typical_examples(tallies)
        sites = [site for tally in tallies for site in tally.sites]
        if loss is None or examples is None:
            return
        if reason := self.trend.after_check(loss, examples, sites, self._desk.settings.drift):
            self._note(f"training resumes: {reason}")

    def _train(self, tallies: list[Tally], round: int, seconds: float, stragglers: bool) -> None:
        desk, stored, versions, base = self._desk, self._stored, self.versions, self.versions.current
        weights = (versions.weights(base) + mixing.change(tallies, base)).astype(np.float32)
        number = versions.add(weights, desk.now, f"round {round}", desk.settings.keep_versions)
        sites = [site for tally in tallies for site in tally.sites]
        late = sum(version < base for tally in tallies for version in tally.versions)
        stored.rounds_done += 1
        stored.history.append(RoundReport(round, number, desk.now, len(sites), stored.loss, seconds, late))
        del stored.history[: -max(KEPT_REPORTS, min(desk.settings.rounds or 0, 10 * KEPT_REPORTS))]
        if examples := mixing.typical_examples(tallies):
            stored.max_examples = mixing.next_cap(stored.max_examples, examples)
        text = f"round {round} made version {number} from {len(sites)} sites" + f" ({late} late)" * bool(late)
        if stored.loss is None:
            self.trend.trained.update(sites)
        else:
            stored.unproven[number] = sites
            stored.first_loss = stored.first_loss or stored.loss
            self.trend.after_round(stored.loss, sites, stragglers, desk.settings)
            text += f"; the loss before it was {stored.loss:.4g}"
        self._note(text + "; that has converged, so training rests" * self.trend.resting)

    def _note(self, text: str, warning: bool = False) -> None:
        self._desk.note(f"{self._name}: {text}", warning)

    def _save(self) -> None:
        self._desk.store.put(f"course/{self._name}", self._stored)
