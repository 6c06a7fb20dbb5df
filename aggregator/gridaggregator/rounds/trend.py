"""Decides when training should wait for stragglers, when it has converged and rests, and when it resumes."""

import msgspec

from gridaggregator.rounds.settings import RoundSettings


class Trend(msgspec.Struct):
    """While `resting`, the first check sets the `baseline` (loss, examples) for those that follow.

    Rounds that leave stragglers behind learn quickly, but from the quick sites' data. Once that converges,
    they become `patient` and wait for the stragglers, so that the model ends up as everyone's.
    """

    best: float | None = None
    rounds_without_gain: int = 0
    resting: bool = False
    baseline: tuple[float, float] | None = None
    trained: set[str] = set()
    patient: bool = False

    def after_round(self, loss: float, sites: list[str], stragglers: bool, settings: RoundSettings) -> None:
        self.trained.update(sites)
        if self.best is None or loss < self.best * (1 - settings.tolerance):
            self.best, self.rounds_without_gain = loss, 0
        else:
            self.rounds_without_gain += 1
        if self.rounds_without_gain >= settings.converged_after and stragglers and not self.patient:
            # From now on the loss is that of other sites too, so the best one so far is no yardstick.
            self.best, self.rounds_without_gain, self.patient = None, 0, True
        self.resting = settings.rounds is None and self.rounds_without_gain >= settings.converged_after

    def after_check(self, loss: float, examples: float, sites: list[str], drift: float) -> str | None:
        """Why training resumes, if it does."""
        self.baseline = rested_loss, rested_examples = self.baseline or (loss, examples)
        newcomers = [site for site in sites if site not in self.trained]
        if loss > rested_loss * (1 + drift):
            reason = f"the loss has drifted from {rested_loss:.4g} to {loss:.4g}"
        elif examples >= 2 * rested_examples:
            reason = "the sites have twice as much data"
        elif newcomers:
            reason = f"{newcomers[0]} has data that the model has not seen"
        else:
            return None
        # A site that is always too late to count must not keep the fleet from resting.
        self.trained.update(sites)
        self.resume()
        return reason

    def resume(self) -> None:
        self.best, self.rounds_without_gain, self.resting, self.baseline = None, 0, False, None
        self.patient = False
