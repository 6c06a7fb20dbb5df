"""`gridagent evaluate`: the experiment of Shrestha et al. (2024) on any file, beside its simpler rivals."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec.structs import replace

from gridagent.core.console import progress
from gridagent.core.errors import UserError
from gridagent.core.models.score_summary import thresholds
from gridagent.core.models.weights import Weights
from gridagent.core.tables.table import Table
from gridagent.detection.layout import History, Layout
from gridagent.detection.model import DetectorModel
from gridagent.detection.settings import MIN_WARMUP, DetectionSettings
from gridagent.detection.task import DetectorTask
from gridaggregator.rounds.settings import RoundSettings
from gridlab.detection.baselines import baselines
from gridlab.detection.fleet import fleet_thresholds
from gridlab.detection.sites import DEVICE, healthy_part
from gridlab.detection.trial import SIZES, Scored, Trial
from gridlab.federation.study import federate
from gridlab.meanwhile import meanwhile

SETTINGS = DetectionSettings(warmup=MIN_WARMUP)
ENCRYPTED, PLAIN, LOCAL, POOLED = "federated, encrypted", "federated, plain", "local only", "pooled"

_RATE = 1e-3  # the paper's


@dataclass(frozen=True)
class Plan:
    rounds: int = 50
    epochs: int = 4
    samples: int = 376  # training windows per site
    batch: int = 8
    bits: int = 3072
    seed: int = 0


@dataclass(frozen=True)
class Training:
    weights: Weights
    losses: list[float]  # on the tested site's held-out windows, after each round
    seconds: float  # of CPU


@dataclass(frozen=True)
class Result:
    method: str
    score: str
    rule: str
    scored: Scored
    threshold: float

    def figures(self) -> dict[str, Any]:
        counts = {size: self.scored.confusion(size, self.threshold) for size in SIZES}
        row = {"method": self.method, "score": self.score, "rule": self.rule}
        f1 = {f"f1_k{size}": count.f1 for size, count in counts.items()}
        return {**row, **f1, "false_alarms": counts[SIZES[0]].false_alarm_rate}


@dataclass(frozen=True)
class Experiment:
    table: Table
    trial: Trial
    plan: Plan
    trainings: dict[str, Training]
    results: list[Result]
    model: DetectorModel  # the encrypted fleet's, with the default score

    def summary(self) -> dict[str, Any]:
        seconds = {method: training.seconds for method, training in self.trainings.items()}
        return {
            "rows": len(self.table),
            "dropped": self.trial.dropped,
            "channels": self.table.channels,
            "probes": len(self.trial.rows),
            "plan": self.plan,
            "results": [result.figures() for result in self.results],
            "loss": {method: training.losses for method, training in self.trainings.items()},
            "seconds": seconds,
            "encrypted_overhead": seconds[ENCRYPTED] / seconds[PLAIN],
            "notes": self.table.notes,
        }


def _task(layout: Layout, sites: list[History], plan: Plan) -> DetectorTask:
    histories = {f"{DEVICE}{number or ''}": site for number, site in enumerate(sites)}
    return DetectorTask(
        layout, histories, SETTINGS, examples=len(sites) * plan.samples, batch=plan.batch, rate=_RATE
    )


def site_tasks(trial: Trial, plan: Plan) -> list[DetectorTask]:
    tasks = [_task(trial.layout, [site], plan) for site in trial.sites]
    if not all(task.examples() for task in tasks):
        raise UserError("a third of the training rows has too few readings; leave out sparse channels' rows")
    return tasks


def train_fleet(
    tasks: list[DetectorTask],
    plan: Plan,
    *,
    encrypted: bool,
    advance: Callable[[float], None] = lambda _: None,
) -> Training:
    """The time covers everything: making the key, its tables, and each round."""
    settings = RoundSettings(schedule="fedavg", rounds=plan.rounds, epochs=plan.epochs, interval=0)
    sites = {f"site-{number}": task for number, task in enumerate(tasks)}
    started = time.process_time()
    outcome = federate(
        sites,
        settings,
        encrypted=encrypted,
        seed=plan.seed,
        bits=plan.bits,
        on_round=lambda *_: advance(1),
    )
    seconds = time.process_time() - started
    return Training(
        outcome.weights, [tasks[0].validate(weights) for _, weights in outcome.models[1:]], seconds
    )


def _in_one_place(trial: Trial, plan: Plan) -> tuple[dict[str, Training], list[Result]]:
    """The tested site alone, and all sites' windows pooled."""
    own, trainings, results = _task(trial.layout, trial.sites[:1], plan), {}, list[Result]()
    for method, task in {LOCAL: own, POOLED: _task(trial.layout, trial.sites, plan)}.items():
        weights, losses, started = task.architecture.initial(plan.seed), [], time.process_time()
        for number in range(plan.rounds):
            weights = task.train(weights, plan.epochs, plan.seed * plan.rounds + number)
            losses.append(own.validate(weights))
        trainings[method] = Training(weights, losses, time.process_time() - started)
        results += _results(method, weights, trial, [own])
    return trainings, results


def run_experiment(table: Table, plan: Plan, probes: int) -> Experiment:
    table = healthy_part(table)
    trial = Trial(table, plan.seed, probes)
    tasks, results = site_tasks(trial, plan), list[Result]()
    with meanwhile(partial(_in_one_place, trial, plan)) as in_one_place:
        with progress("Training", 2 * plan.rounds) as advance:
            trainings = {
                ENCRYPTED: train_fleet(tasks, plan, encrypted=True, advance=advance),
                PLAIN: train_fleet(tasks, plan, encrypted=False, advance=advance),
            }
        with progress("Scoring", len(trainings) + 1) as advance:
            for method, training in trainings.items():
                results += _results(method, training.weights, trial, tasks)
                advance(1)
            more_trainings, more_results = in_one_place()
    trainings |= more_trainings
    results += more_results
    for name, judge, threshold in baselines(trial.training[:, trial.varying], plan.seed):
        results.append(Result(name, "-", "MSD", trial.score_baseline(judge), threshold))
    return Experiment(
        table, trial, plan, trainings, results, tasks[0].calibrated(trainings[ENCRYPTED].weights)
    )


def _results(method: str, weights: Weights, trial: Trial, tasks: list[DetectorTask]) -> Iterator[Result]:
    for settings in (SETTINGS, replace(SETTINGS, score="window")):
        model = tasks[0].calibrated(weights, settings=settings)
        scored, own = trial.score(model), thresholds(model.devices[DEVICE].summary)
        lines = {"tail": model.devices[DEVICE].threshold} if settings.score == "channel" else {}
        lines |= {"MSD": own.msd, "MAD": own.mad}
        if method in (ENCRYPTED, PLAIN) and settings.score == "window":
            models = [model, *(task.calibrated(weights, settings=settings) for task in tasks[1:])]
            fleet = fleet_thresholds(models, settings, encrypted=method == ENCRYPTED)
            lines |= {"fleet MSD": fleet.msd, "fleet MAD": fleet.mad}
        yield from (Result(method, settings.score, rule, scored, line) for rule, line in lines.items())
