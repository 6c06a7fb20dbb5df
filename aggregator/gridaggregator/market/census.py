"""Surveys the members, and estimates the groups that do not answer from the totals published before."""

from dataclasses import dataclass

import msgspec
import numpy as np

from gridagent.core.energy.days import Array
from gridagent.core.market.calls import SURVEY, Survey, encode
from gridagent.core.market.response import KNOTS
from gridagent.core.protocol.sums.programs import Ask, Fleet, Steps, Totals


class Estimates(msgspec.Struct):
    """Demand and supply in kW by time of day: the community's as last published, and its `absent` part.

    `members` are the groups in which a site has ever answered. The roster's others serve other tasks.
    """

    published: list[list[float]] = []
    absent: list[list[float]] = []
    absent_groups: tuple[str, ...] = ()
    members: set[str] | None = None


@dataclass(frozen=True)
class Census:
    """All in kW. The curves are [blocs, intervals, knots], with the estimate of absent groups in the first.

    `metered` holds what was bought and sold at common prices in each due interval, that estimate included.
    """

    demand: Array
    supply: Array
    metered: Array
    own_metered: Array
    estimated_meters: Array
    sites: int
    absent_sites: int
    absent_groups: tuple[str, ...]

    @property
    def net(self) -> Array:
        total: Array = (self.demand[..., 0] - self.supply[..., 0]).sum(axis=0)
        return total


def take_census(fleet: Fleet, survey: Survey, estimates: Estimates, wait: float) -> Steps[Census | None]:
    """None if nobody answers and nothing was ever published. Updates `estimates`."""
    totals: Totals = yield Ask(SURVEY, encode(survey), survey.fields, groups=True, wait=wait)
    if not totals.sites and not estimates.published:
        return None
    day, due, own = survey.terms.per_day, len(survey.due), len(survey.customised)

    def total(name: str, *shape: int) -> Array:
        return totals.values[name].reshape(shape) if name in totals.values else np.zeros(shape)

    own_curves = total("own_curve", own, day, KNOTS)
    demand = np.concatenate([total("demand", 1, day, KNOTS), np.maximum(own_curves, 0)])
    supply = np.concatenate([total("supply", 1, day, KNOTS), np.maximum(-own_curves, 0)])
    answered, missing, listed = set(totals.sites), set(totals.missing), fleet.roster.groups
    if estimates.members is None:  # older books have counted every group
        estimates.members = set(listed if estimates.published else ())
    estimates.members.update(name for name, group in listed.items() if not missing.issuperset(group))
    groups = {
        name: group
        for name, group in listed.items()
        if name in estimates.members and not answered.issuperset(group)
    }
    absent_sites = sum(map(len, groups.values()))

    first = int(survey.start // survey.terms.interval)
    slots = (first + np.arange(day)) % day
    present = np.empty((2, day))
    present[:, slots] = demand[..., 0].sum(axis=0), supply[..., 0].sum(axis=0)
    absent = _estimate(estimates, present, tuple(groups), absent_sites / max(len(answered), 1))
    # Members who cannot be heard may not hear the prices either, so their curves are flat.
    demand[0] += absent[0, slots, None]
    supply[0] += absent[1, slots, None]
    due_slots = [int(quote.start // survey.terms.interval) % day for quote in survey.due]
    return Census(
        demand=demand,
        supply=supply,
        metered=np.stack([total("bought", due), total("sold", due)]) + absent[:, due_slots],
        own_metered=total("own_metered", own, due),
        estimated_meters=total("estimated", due),
        absent_sites=absent_sites,
        sites=len(answered),
        absent_groups=tuple(groups),
    )


def _estimate(estimates: Estimates, present: Array, groups: tuple[str, ...], ratio: float) -> Array:
    """When a group drops out, the last forecast covers nearly the same day, so it is the difference."""
    if not groups:
        absent = np.zeros_like(present)
    elif not estimates.published:
        absent = ratio * present
    elif groups == estimates.absent_groups:
        absent = np.array(estimates.absent)
    else:
        absent = np.maximum(np.array(estimates.published) - present, 0)
    estimates.published, estimates.absent = (present + absent).tolist(), absent.tolist()
    estimates.absent_groups = groups
    return absent
