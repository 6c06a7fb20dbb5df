"""Trains a community's forecasters on the days before the test."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridagent.core.console import progress
from gridagent.core.energy.days import Array
from gridagent.core.models.weights import Weights
from gridagent.core.protocol.roster import SMALLEST_COHORT
from gridagent.market.features import Features, Origins
from gridagent.market.forecaster import Forecaster
from gridagent.market.learner import ForecastLearner, fine_tune, fleet_learner
from gridagent.market.replies import correlation
from gridaggregator.rounds.settings import RoundSettings
from gridlab.federation.study import federate
from gridlab.market.community import Community
from gridlab.market.options import Inputs
from gridlab.market.sources import Source, forecasts


@dataclass(frozen=True)
class Trained:
    """`days` holds the midnights of the test, first to last. `members` trained the fleet's model, best first.

    `weights` is that model, or None if no home has enough days to train on.
    """

    community: Community
    days: Origins
    correlations: Array
    members: tuple[int, ...]
    weights: Weights | None
    forecasters: tuple[Forecaster, ...]

    @cached_property
    def source(self) -> Source:
        return forecasts(self.community.features, self.forecasters)

    def history(self, home: int) -> Features:
        return self.community.features[home].before(self.days[0])

    @property
    def notes(self) -> list[str]:
        notes = list(self.community.notes)
        if self.weights is None:
            notes.append("There are too few days to train on, so each home is forecast by its usual day.")
        elif len(self.members) < SMALLEST_COHORT:
            notes.append(f"Fewer than {SMALLEST_COHORT} homes train, which only a study allows.")
        return notes


def train(community: Community, days: Origins, inputs: Inputs) -> Trained:
    split = days[0]
    histories = [features.before(split) for features in community.features]
    correlations = np.array([correlation(net[:split], community.total.net[:split]) for net in community.net])
    learners: dict[int, ForecastLearner] = {}
    for home in np.argsort(-correlations, kind="stable").tolist():
        if len(learners) < inputs.members and (learner := fleet_learner(histories[home])):
            learners[home] = learner
    members, weights = tuple(learners), None
    if len(learners) >= SMALLEST_COHORT:
        with progress("Training", inputs.rounds) as advance:
            weights = federate(
                {f"site-{home}": learners[home] for home in sorted(learners)},
                RoundSettings(schedule="fedavg", rounds=inputs.rounds, epochs=1, interval=0),
                encrypted=inputs.encrypted,
                seed=inputs.seed,
                on_round=lambda report, weights: advance(1),
            ).weights
    elif learners:
        weights = averaged([alone(learner, inputs) for learner in learners.values()])
    del learners
    forecasters = []
    with progress("Fine-tuning", len(histories)) as advance:
        for history in histories:
            own = None if weights is None else fine_tune(history, weights)
            forecasters.append(Forecaster(own))
            advance(1)
    return Trained(community, days, correlations, members, weights, tuple(forecasters))


def alone(learner: ForecastLearner, inputs: Inputs) -> Weights:
    """From the fleet's starting point, for as many epochs as it has rounds."""
    return learner.train(learner.architecture.initial(inputs.seed), inputs.rounds, inputs.seed)


def averaged(models: Sequence[Weights]) -> Weights:
    """One round of model averaging, among fewer sites than a fleet would ever open a sum of."""
    mean: Weights = np.mean(models, axis=0)
    return mean
