"""Trains the classifier and its rivals as a fleet would, and tests them on what no site has seen."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from gridagent.classification.classifier import Classifier, Verdicts
from gridagent.classification.examples import Examples, Indices, network_input
from gridagent.classification.learner import ClassifierLearner, autoencoder_learner
from gridagent.classification.member import Member, export
from gridagent.core.classification.calls import MAX_EXAMPLES, Candidate, Course, Syllabus
from gridagent.core.classification.preparation import Preparation
from gridagent.core.errors import UserError
from gridagent.core.protocol.sums.programs import Steps
from gridaggregator.classification import sums
from gridaggregator.rounds.settings import RoundSettings
from gridlab.classification import baselines, splits
from gridlab.classification.corpus import Corpus
from gridlab.classification.metrics import FORCED, MAJORITY, OURS, THRESHOLD, TREES, Confusion
from gridlab.classification.rivals import RIVALS, rival_learner, rival_verdicts
from gridlab.federation.study import Outcome, federate, run_program
from gridlab.meanwhile import meanwhile

# A site answers in about a second, but in this share of its rounds it stalls for several.
_STALLS = 0.1
_EXAMPLES_PER_ROUND = 4000
_APART = ("LSTM", "RNN")  # about half of all training, which a second process does

T = TypeVar("T")


@dataclass(frozen=True)
class Plan:
    sites: int = 10
    rounds: int = 40
    split: splits.How = "auto"
    test_share: float = 0.3
    deal: splits.Deal = "classes"
    components: int = sums.COMPONENTS
    rivals: bool = True
    encrypted: bool = True
    seed: int = 0

    @property
    def steps(self) -> int:
        return self.rounds * (1 + (len(RIVALS) - len(_APART)) * self.rivals)


@dataclass(frozen=True, eq=False)
class Study:
    """`answers` has each model's class for each example of `test`."""

    plan: Plan
    split: splits.Split
    sites: dict[str, Examples]
    test: Corpus
    truth: Indices
    classifier: Classifier
    verdicts: Verdicts
    answers: dict[str, Indices]
    training: dict[str, Outcome]

    @property
    def classes(self) -> tuple[str, ...]:
        return self.classifier.preparation.classes

    def confusion(self, model: str = OURS, file: int | None = None) -> Confusion:
        chosen = slice(None) if file is None else self.test.file == file
        return Confusion.of(self.classes, self.truth[chosen], self.answers[model][chosen])

    def summary(self) -> dict[str, Any]:
        files = [
            {"file": self.test.files[file], "examples": int(count)}
            | {
                "accuracy": {
                    model: self.confusion(model, file).figures()["accuracy"] for model in self.answers
                }
            }
            for file, count in zip(*np.unique(self.test.file, return_counts=True), strict=True)
        ]
        return {
            **self.confusion().figures(),
            "unit": self.test.unit,
            "training": sum(len(site.classes) for site in self.sites.values()),
            "test": len(self.test),
            "sites": len(self.sites),
            "rounds": self.plan.rounds,
            "encrypted": self.plan.encrypted,
            "split": {
                "how": self.split.how,
                "leaks": self.split.leaks,
                "description": self.split.description,
            },
            "models": [{"model": model} | self.confusion(model).figures() for model in self.answers],
            **self.confusion().document(),
            "files": files,
            "notes": list(self.test.notes),
        }


def _unseen(steps: float) -> None:
    """Progress that nobody watches."""


def run_study(corpus: Corpus, plan: Plan, advance: Callable[[float], None] = _unseen) -> Study:
    """`advance` is called after each of the plan's steps."""
    split = splits.split(corpus, plan.split, plan.test_share, plan.seed)
    if not split.test.any():
        raise UserError(
            f"{len(corpus)} {corpus.unit} are too few to hold any out; add data, or raise --test-share"
        )
    names, codes = np.unique(corpus.names.astype(str), return_inverse=True)
    train, test = corpus.take(np.flatnonzero(~split.test)), corpus.take(np.flatnonzero(split.test))
    classes = codes[~split.test]
    sites = splits.deal(train, classes, plan.sites, plan.deal, plan.seed)
    if max(len(site.classes) for site in sites.values()) > MAX_EXAMPLES:
        raise UserError(f"a site may have {MAX_EXAMPLES:,} examples; raise --sites, or use --event-rows")

    fleet = _Fleet(sites, plan, advance)
    course = fleet.run(partial(_prepare, Syllabus(tuple(names.tolist())), corpus.features.shape[1], plan))
    preparation = course.preparation
    training = _train(fleet, preparation)
    candidate = Candidate(course, plan.rounds, training[OURS].weights.astype("<f4").tobytes())
    trial = fleet.run(partial(sums.try_out, candidate))
    classifier = Classifier(corpus.channels, corpus.event_rows, preparation, export(candidate), trial)

    verdicts = classifier(test.features)
    answers = {OURS: np.where(verdicts.unknown, len(names), verdicts.likeliest), FORCED: verdicts.likeliest}
    if plan.rivals:
        inputs, _ = network_input(preparation, test.features)
        for name in RIVALS:
            answers[name] = rival_verdicts(name, preparation, training[name].weights, inputs)
    answers[TREES] = baselines.extra_trees(train.features, classes, test.features, plan.seed)
    if len(names) == 2:
        answers[THRESHOLD] = baselines.one_threshold(train.features, classes, test.features)
    answers[MAJORITY] = baselines.majority(classes, len(test))
    return Study(plan, split, sites, test, codes[split.test], classifier, verdicts, answers, training)


def _prepare(syllabus: Syllabus, features: int, plan: Plan) -> Steps[Course]:
    census = yield from sums.count_labels(syllabus)
    if not any(census.held):
        raise UserError("no site has enough of one class to validate on; lower --sites, or add labelled data")
    return (yield from sums.prepare(syllabus, census.training, features, plan.components))


@dataclass(frozen=True)
class _Fleet:
    sites: Mapping[str, Examples]
    plan: Plan
    advance: Callable[[float], None]

    def run(self, program: Callable[[], Steps[T]]) -> T:
        members = {name: Member(partial(self._examples, name)) for name in self.sites}
        return run_program(lambda fleet: program(), members, encrypted=self.plan.encrypted)

    def train(self, learner: Callable[[Examples], ClassifierLearner]) -> Outcome:
        usual = sum(len(site.classes) for site in self.sites.values()) // len(self.sites)
        epochs = int(np.clip(_EXAMPLES_PER_ROUND // usual, 1, RoundSettings().epochs))
        return federate(
            {name: learner(examples) for name, examples in self.sites.items()},
            RoundSettings(rounds=self.plan.rounds, interval=0, epochs=epochs),
            encrypted=self.plan.encrypted,
            seed=self.plan.seed,
            duration=self._duration,
            on_round=lambda report, weights: self.advance(1),
        )

    def _examples(self, site: str, syllabus: Syllabus) -> Examples:
        return self.sites[site]

    def _duration(self, site: str, round: int) -> float:
        random = np.random.default_rng([self.plan.seed, round, *site.encode()])
        return random.uniform(0.8, 1.2) + (random.random() < _STALLS) * random.uniform(2, 6)


def _train(fleet: _Fleet, preparation: Preparation) -> dict[str, Outcome]:
    ours = partial(autoencoder_learner, preparation)
    if not fleet.plan.rivals:
        return {OURS: fleet.train(ours)}
    with meanwhile(
        partial(_train_rivals, _APART, _Fleet(fleet.sites, fleet.plan, _unseen), preparation)
    ) as apart:
        first = fleet.train(ours)
        rivals = _train_rivals([name for name in RIVALS if name not in _APART], fleet, preparation) | apart()
    return {OURS: first} | {name: rivals[name] for name in RIVALS}


def _train_rivals(names: Sequence[str], fleet: _Fleet, preparation: Preparation) -> dict[str, Outcome]:
    return {name: fleet.train(partial(rival_learner, name, preparation)) for name in names}
