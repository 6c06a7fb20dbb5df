"""Ten sites train the default detector on real readings, on a virtual clock.

The first 80% of a file is cut in time into ten sites. A round takes a site 1 s, give or take a tenth, and a
FedSGD round a quarter of that, since it is one pass over the data rather than four. The goal is the lowest
validation loss, over all ten sites, that synchronous FedAvg has after ROUNDS rounds. FedSGD is far
from that after twice the time, so the race against it is to the lowest loss that it has by then.
"""

import math
import random
from pathlib import Path
from statistics import fmean

import numpy as np

import harness
from gridagent.core.console import progress
from gridagent.core.tables.reader import read_table
from gridagent.detection.layout import History
from gridagent.detection.settings import DetectionSettings
from gridagent.detection.task import DetectorTask
from gridaggregator.rounds.settings import RoundSettings
from gridlab.detection.sites import DEVICE
from gridlab.detection.trial import SIZES, Trial
from gridlab.federation.study import federate

FILES = ("transformer/CurrentVoltage.csv", "ett/ETTh1.csv")
SITES = 10
EXAMPLES = 256
ROUNDS = 15
STEP_SIZES = (0.5, 2.0)
# From each kind of straggler to the numbers of them that are tried.
CASES = {"5x": (1, 2, 3, 4, 5), "2x": (1, 3, 5), "pauses": (1, 3, 5)}


class Remembering:
    """A synchronous schedule makes the same models whoever is slow, so each is computed only once."""

    def __init__(self, task: DetectorTask) -> None:
        self.architecture, self.examples, self._task, self._known = task.architecture, task.examples, task, {}

    def validate(self, weights):
        return self._once(self._task.validate, weights)

    def gradient(self, weights):
        return self._once(self._task.gradient, weights)

    def train(self, weights, epochs, seed):
        return self._once(self._task.train, weights, epochs, seed)

    def _once(self, method, weights, *rest):
        key = method.__name__, hash(weights.tobytes()), *rest
        if key not in self._known:
            self._known[key] = method(weights, *rest)
        return self._known[key]


class Fleet:
    """Site 0 has the latest readings, which the test rows continue. It is the first to straggle."""

    def __init__(self, path: Path, seed: int) -> None:
        self.seed, self.trial = seed, Trial(read_table(path), seed, probes=1000)
        times = np.concatenate([site.times for site in self.trial.sites[::-1]])
        parts = zip(np.array_split(times, SITES), np.array_split(self.trial.training, SITES), strict=True)
        self.tasks = [
            DetectorTask(self.trial.layout, {DEVICE: History(*part)}, DetectionSettings(), examples=EXAMPLES)
            for part in parts
        ][::-1]
        self.learners = {str(number): Remembering(task) for number, task in enumerate(self.tasks)}

    def loss(self, weights) -> float:
        return fmean(learner.validate(weights) for learner in self.learners.values())

    def train(self, kind: str, slow: int, stop=lambda seconds, weights: False, **settings):
        def duration(site: str, round: int) -> float:
            dice = random.Random(f"{self.seed} {site} {round}")
            seconds = dice.uniform(0.9, 1.1) / (4 if settings.get("schedule") == "fedsgd" else 1)
            if int(site) >= slow:
                return seconds
            # A pause comes in three rounds of ten, and lasts up to ten rounds' time.
            pause = dice.uniform(0, 10) * (dice.random() < 0.3)
            return {"5x": 5 * seconds, "2x": 2 * seconds, "pauses": seconds * (1 + pause)}[kind]

        return federate(
            self.learners,
            RoundSettings(interval=0, **settings),
            encrypted=False,
            seed=self.seed,
            duration=duration,
            on_round=lambda report, weights: stop(report.time, weights),
        )

    def time_to(self, goal: float, kind: str, slow: int, **settings) -> float:
        """Infinite if the goal is not reached within the settings' rounds."""

        def reached(seconds, weights) -> bool:
            # Sums in another order differ in their last bits.
            return self.loss(weights) <= goal * (1 + 1e-4)

        outcome = self.train(kind, slow, reached, **settings)
        return outcome.seconds if reached(outcome.seconds, outcome.weights) else math.inf

    def f1(self, weights) -> list[float]:
        """At site 0, of the global model as it is, with no fine-tuning to make up for anything."""
        model = self.tasks[0].calibrated(weights)
        scored = self.trial.score(model)
        return [scored.confusion(size, model.devices[DEVICE].threshold).f1 for size in SIZES]


def race(name: str, fleet: Fleet, advance) -> list[dict]:
    def best(**settings) -> float:
        return min(fleet.loss(weights) for _, weights in fleet.train("5x", 0, **settings).models)

    goal = best(schedule="fedavg", rounds=ROUNDS)
    # FedSGD gets the better step size, and twice the time that FedAvg had.
    sgd = {"schedule": "fedsgd", "rounds": 8 * ROUNDS}
    sgd_loss, step_size = min((best(**sgd, step_size=size), size) for size in STEP_SIZES)
    sgd_goal, rows = max(goal, sgd_loss), []
    for kind, counts in CASES.items():
        for slow in counts:
            fedavg = fleet.time_to(goal, kind, slow, schedule="fedavg", rounds=ROUNDS)
            fedsgd = fleet.time_to(sgd_goal, kind, slow, **sgd, step_size=step_size)
            semi, early = (fleet.time_to(loss, kind, slow, rounds=8 * ROUNDS) for loss in (goal, sgd_goal))
            row = {"data": name, "kind": kind, "stragglers": slow}
            row |= {"goal": goal, "fedavg_s": fedavg, "semi_async_s": semi, "saved": 1 - semi / fedavg}
            rows.append(
                row | {"sgd_goal": sgd_goal, "fedsgd_s": fedsgd, "saved_on_fedsgd": 1 - early / fedsgd}
            )
            advance(1)
    return rows


def detection(name: str, fleet: Fleet) -> list[dict]:
    """Both fleets get the same virtual time."""
    trained = {
        label: fleet.train("5x", slow, lambda seconds, _: seconds >= 2 * ROUNDS, rounds=1000).weights
        for label, slow in (("no stragglers", 0), ("five stragglers", SITES // 2))
    }
    trained["untrained"] = fleet.tasks[0].architecture.initial(fleet.seed)
    return [
        {"data": name, "model": label, "loss": fleet.loss(weights)}
        | {f"f1_k{size}": f1 for size, f1 in zip(SIZES, fleet.f1(weights), strict=True)}
        for label, weights in trained.items()
    ]


def long_run(name: str, fleet: Fleet) -> dict:
    """With half the sites always slow, the loss of each schedule's last model when FedAvg has finished."""
    fedavg = fleet.train("5x", SITES // 2, schedule="fedavg", rounds=3 * ROUNDS)
    semi = fleet.train("5x", SITES // 2, lambda seconds, _: seconds >= fedavg.seconds, rounds=1000)
    last = [weights for seconds, weights in semi.models if seconds <= fedavg.seconds][-1]
    losses = {"fedavg_loss": fleet.loss(fedavg.weights), "semi_async_loss": fleet.loss(last)}
    return {"data": name, "seconds": fedavg.seconds} | losses


def measure(data: Path, seed: int) -> dict:
    races, scores, drops, long_runs = [], [], [], []
    with progress("Training", len(FILES) * (sum(map(len, CASES.values())) + 1)) as advance:
        for file in FILES:
            name, fleet = file.partition("/")[0], Fleet(harness.data_path(data, file), seed)
            races += race(name, fleet, advance)
            prompt, straggling, _ = rows = detection(name, fleet)
            drops += [prompt[f"f1_k{size}"] - straggling[f"f1_k{size}"] for size in SIZES]
            scores += rows
            long_runs.append(long_run(name, fleet))
            advance(1)
    saved = {kind: fmean(row["saved"] for row in races if row["kind"] == kind) for kind in CASES}
    return {
        "time_saved": saved["5x"],
        "time_saved_2x": saved["2x"],
        "time_saved_pauses": saved["pauses"],
        "f1_drop": max(drops),
        "cases": races,
        "detection": scores,
        "long_runs": long_runs,
    }
