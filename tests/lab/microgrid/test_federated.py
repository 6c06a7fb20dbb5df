"""The paper's method, with few scenarios."""

from contextlib import suppress
from functools import partial

import msgspec
import pytest

from gridagent.core.errors import UserError
from gridagent.core.protocol.sums.store import Store
from gridagent.microgrid.member import Member
from gridaggregator.microgrid.federated import Federated, Policy
from gridaggregator.microgrid.talks import BreakdownError, Talks
from gridlab.federation.study import run_program
from gridlab.microgrid.accuracy import standin_errors
from gridlab.microgrid.comparison import compare
from gridlab.microgrid.report import cluster_report
from gridlab.microgrid.study import run_method
from support.microgrids import days, three


@pytest.fixture(scope="module")
def found():
    return compare(three(39), days(9, skip=30), days(30), scenarios=48)


def test_it_beats_netting_and_the_game_with_sound_plans(found):
    run = found.runs["federated"]
    assert found.share("federated") > 0.8 > found.share("game") > found.share("netting")
    assert (run.violations(), run.worse_off()) == ([], 0)
    assert found.training_errors[-1] < found.training_errors[0] / 2


def test_stand_ins_know_unseen_days_better_than_each_hours_mean(found):
    assert [row["with_scenarios"] < 0.6 * row["hourly_mean"] for row in standin_errors(found)] == [True] * 3


def test_the_report_covers_every_method(found):
    page = cluster_report(found, simulated=True).html()
    assert page.count("data:image/png") == 5
    for words in "profiles are simulated", "GRU stand-in", "sites must opt in", "Every bid of every site":
        assert words in page


class Restartable:
    """A site whose member can be made anew on the same store, with other units."""

    grouped = True

    def __init__(self, name, outlook):
        self._new = partial(Member, name, outlook=outlook, store=Store.in_memory(), keep=print, shares=True)
        self.member = self._new(outlook.microgrid)

    def restart(self, **units):
        self.member = self._new(msgspec.structs.replace(self.member.microgrid, **units))

    def answer(self, question):
        return self.member.answer(question)


def test_operated_days_join_the_library_which_outlasts_a_restart_but_not_a_change_of_units():
    cluster, method = three(24), Federated(8, days(14))
    sites = {name: Restartable(name, outlook) for name, outlook in cluster.sites.items()}

    def program(fleet):
        cases = []
        for number, day in enumerate(days(10, skip=14)):
            sites["b"].restart(**{"turbine": None} if number == 9 else {})
            with suppress(BreakdownError):
                yield from Talks(fleet, cluster.day(day)).conduct(method)
            cases.append(fleet.recall("policy", Policy).cases)
        return cases

    assert run_program(program, sites, encrypted=False) == [8] * 7 + [15, 15, 8]


def test_training_ends_the_same_if_a_site_restarts_before_each_question_and_is_asked_it_twice():
    class Forgetful(Restartable):
        def answer(self, question):
            for _ in range(1 if question.step == "lot" else 2):
                self.restart()
                answer = super().answer(question)
            return answer

    def policy(kind):
        def program(fleet):
            yield from Talks(fleet, cluster.day(days(15)[-1])).conduct(Federated(8, days(14)))
            return fleet.recall("policy", Policy)

        sites = {
            name: (kind if name == "a" else Restartable)(name, one) for name, one in cluster.sites.items()
        }
        return run_program(program, sites, encrypted=False)

    cluster = three(15)
    assert policy(Forgetful) == policy(Restartable)


def test_a_short_history_is_named():
    with pytest.raises(UserError, match=r"at least 14 whole days .* there are 3"):
        compare(three(4), days(1, skip=3), days(3), ["federated"])
    run = run_method(three(4), days(1, skip=3), Federated(8), encrypted=False)
    assert "needs 14 whole days of history" in run.days[days(4)[-1]].reason
