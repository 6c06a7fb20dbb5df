import numpy as np
import pytest
from msgspec.structs import replace

from gridagent.core.protocol.messages import Delivery
from gridagent.core.protocol.names import AGGREGATOR
from gridagent.core.protocol.sums import wire
from gridagent.core.protocol.sums.programs import Train
from gridagent.core.protocol.sums.store import Store
from gridagent.core.protocol.sums.training import read_lesson
from gridaggregator.rounds import opening
from support.rounds import BITS, TASK, Seeker, run_rounds, said, seekers, status, training_fleet, weights


def slow(*sites, seconds=5.0):
    return lambda site, round: seconds if site in sites else 1.0


def test_the_encrypted_model_equals_plain_fedavg_to_within_the_rounding_step():
    random, counts = np.random.default_rng(1), [300, 900, 2000]
    learners = {f"s{i}": Seeker(random.uniform(-0.5, 0.5, 300), count) for i, count in enumerate(counts)}
    fleet = training_fleet(learners, bits=BITS, settings={"schedule": "fedavg"})
    expected = np.zeros(300)
    for cap in 2048, 2048, 2048:
        loss = np.average([learner.validate(expected) for learner in learners.values()], weights=counts)
        expected = np.average([s.train(expected, 1, 0) for s in learners.values()], axis=0, weights=counts)
        run_rounds(fleet, 1)
        step = 0.5 / 32767 * len(counts) * cap / sum(counts)
        assert 0 < np.abs(weights(fleet) - expected).max() <= step
        assert status(fleet).loss == pytest.approx(loss, rel=1e-3)


def test_fedsgd_steps_along_the_mean_gradient():
    learners = {"a": Seeker([0.1], 100), "b": Seeker([0.2], 100), "c": Seeker([0.5], 200)}
    fleet = training_fleet(learners, settings={"schedule": "fedsgd", "step_size": 0.1})
    run_rounds(fleet, 1)
    assert weights(fleet)[0] == pytest.approx(0.1 * 0.325)


def test_one_huge_site_does_not_drown_the_others():
    fleet = training_fleet({f"s{i}": Seeker([0.0]) for i in range(9)} | {"huge": Seeker([0.4], 10**7)})
    fleet.sites.update({f"s{i}": lambda task, context: Seeker([0.01]) for i in range(9)})
    run_rounds(fleet, 10)
    assert weights(fleet)[0] < 0.3


def test_stragglers_do_not_hold_up_rounds_and_their_updates_still_count():
    times = {}
    for schedule in "semi-async", "fedavg":
        fleet = training_fleet(seekers(6), settings={"schedule": schedule}, duration=slow("s4", "s5"))
        run_rounds(fleet, 10)
        times[schedule] = fleet.now
        assert status(fleet).late == ("s4", "s5")
        assert any(report.late for report in status(fleet).history) == (schedule == "semi-async")
    assert times == {"semi-async": 11, "fedavg": 50}


@pytest.mark.parametrize("stragglers", [1, 3])
def test_training_ends_at_the_model_of_all_sites_however_slow_some_are_and_waits_for_no_dead_one(stragglers):
    learners = {f"s{i}": Seeker([0.4 if i < stragglers else 0.1], rate=0.2) for i in range(7)}
    fleet = training_fleet(learners, duration=slow(*list(learners)[:stragglers]))
    fleet.stop("s6")
    assert fleet.run(lambda: status(fleet).state == "resting", seconds=300)
    assert weights(fleet)[0] == pytest.approx(0.1 + 0.3 * stragglers / 6, abs=0.01)


@pytest.mark.parametrize(("cutoff", "closes", "sites"), [(None, 2.0, 3), (4.0, 4.0, 3), (30.0, 5.0, 4)])
def test_a_round_closes_at_the_cutoff_or_once_all_have_answered(cutoff, closes, sites):
    fleet = training_fleet(seekers(4), settings={"cutoff": cutoff}, duration=slow("s3"))
    run_rounds(fleet, 1)
    assert (fleet.now, status(fleet).history[0].sites) == (closes, sites)


def test_a_stale_cohort_is_opened_apart_and_discounted():
    class Stepper(Seeker):
        def train(self, weights, epochs, seed):
            return weights + self.target

        def validate(self, weights):
            return 1.0

    learners = {f"s{i}": Stepper([0.1, 0] if i < 3 else [0, 0.1]) for i in range(6)}
    fleet = training_fleet(
        learners, settings={"max_examples": 2000}, duration=slow("s3", "s4", "s5", seconds=4.5)
    )
    run_rounds(fleet, 4)
    assert status(fleet).history[-1].late == 3
    assert len(set(fleet.sent("agree"))) == 5
    np.testing.assert_allclose(weights(fleet), [0.35, 0.05 / np.sqrt(1 + 3)], rtol=1e-5)


def test_an_update_that_is_too_stale_is_dropped_and_the_site_is_told():
    fleet = training_fleet(seekers(4), settings={"max_staleness": 2}, duration=slow("s3", seconds=6.5))
    run_rounds(fleet, 8)
    assert said(fleet, "round 1 was not used: 'it is too stale'") == ["s3"]
    assert {report.sites for report in status(fleet).history} == {3}


def test_too_few_sites_means_waiting_and_status_says_for_whom():
    fleet = training_fleet(seekers(3))
    fleet.stop("s2")
    fleet.run(seconds=10_000)
    assert (status(fleet).state, status(fleet).missing) == ("waiting", ("s2",))
    assert "2 of the 3 updates that a sum needs; no answer yet from s2" in status(fleet).summary
    assert not fleet.sent("agree")
    fleet.start("s2")
    run_rounds(fleet, 1, seconds=2)


def test_a_site_that_drops_out_after_sending_still_counts():
    fleet = training_fleet(seekers(4), bits=BITS, duration=slow("s0", seconds=1.5))
    fleet.run(lambda: fleet.sent("update", "s3"))
    fleet.stop("s3")
    run_rounds(fleet, 1)
    assert status(fleet).history[0].sites == 4


def test_after_a_restart_the_aggregator_asks_about_the_same_cohort():
    fleet = training_fleet(seekers(3), bits=BITS)
    fleet.tamper = lambda to, delivery: None if delivery.kind == "share" else delivery
    fleet.run(seconds=30)
    assert status(fleet).summary == "round 1 is waiting for the key holders s0, s1, s2"
    fleet.tamper = lambda to, delivery: delivery
    fleet.start(AGGREGATOR)
    run_rounds(fleet, 1, seconds=0.1)
    assert len(set(fleet.sent("agree"))) == 1


def test_sites_follow_an_aggregator_that_has_lost_its_store():
    fleet = training_fleet(seekers(3))
    run_rounds(fleet, 5)
    fleet.run(seconds=0.5)
    fleet.stores[AGGREGATOR] = Store.in_memory()
    fleet.start(AGGREGATOR)
    run_rounds(fleet, 2, seconds=5)


@pytest.mark.parametrize("backed_up_at", [2.5, 3.0])
def test_training_goes_on_from_an_old_backup(backed_up_at):
    fleet, backup = training_fleet(seekers(3)), Store.in_memory()
    fleet.run(lambda: fleet.sent("agree")[6:], seconds=backed_up_at)
    fleet.stores[AGGREGATOR]._db.backup(backup._db)
    fleet.run(seconds=5.2)
    fleet.stores[AGGREGATOR] = backup
    fleet.start(AGGREGATOR)
    run_rounds(fleet, 2, seconds=25)
    assert (status(fleet).suspects, fleet.models["s0"].version) == ((), status(fleet).version - 1)


@pytest.mark.parametrize("backed_up_at", [0.0, 2.5, 3.0, 7.5])
def test_after_a_restore_no_number_is_given_to_other_weights(backed_up_at):
    fleet, backup = training_fleet(seekers(4)), Store.in_memory()
    fleet.run(seconds=backed_up_at)
    fleet.stores[AGGREGATOR]._db.backup(backup._db)
    fleet.run(seconds=8.2 - backed_up_at)
    highest = fleet.models["s0"].version
    fleet.stores[AGGREGATOR] = backup
    fleet.start("s0")
    fleet.start(AGGREGATOR)
    for name in fleet.sites:
        fleet.sites[name] = lambda task, context: Seeker(np.full(8, 0.31))
    run_rounds(fleet, 6, seconds=60)
    assert min(report.version for report in status(fleet).history[-6:]) > highest
    heads = [wire.decode(body, wire.Call) for body in fleet.sent(f"call/{TASK}")]
    models = {(call.signed.head.version, read_lesson(call).parameters) for call in heads}
    assert len(models) == len(dict(models))


def test_a_site_cannot_keep_rounds_from_ending_by_claiming_later_versions():
    fleet = training_fleet(seekers(3))
    for version in 2**62, 100, 200:
        fleet.deliver(AGGREGATOR, Delivery("s0", "seen", wire.encode(wire.Seen(TASK, version))))
    run_rounds(fleet, 1)
    assert status(fleet).version == 102


def test_a_large_cohort_troubles_a_spare_holder_only_when_one_is_silent(monkeypatch):
    monkeypatch.setattr(opening, "ASK_ALL_UP_TO", 3)
    fleet = training_fleet(seekers(6))
    run_rounds(fleet, 2)
    assert not fleet.sent("agreed", "s3")
    fleet.stop("s0")
    run_rounds(fleet, 3)
    assert [report.seconds for report in status(fleet).history[2:]] == [7, 1, 1]


def test_more_sites_than_a_sum_can_hold_make_several_cohorts():
    fleet = training_fleet(seekers(11), bits=BITS, max_sites=5)
    run_rounds(fleet, 1)
    assert status(fleet).history[0].sites == 11
    assert sorted(len(wire.decode(body, wire.Cohort).capsules) for body in set(fleet.sent("agree"))) == [
        3,
        3,
        5,
    ]


def test_sites_leave_and_join_by_roster():
    fleet = training_fleet(seekers(6))
    full = fleet.roster
    fleet.run(seconds=0.5)
    fleet.set_roster(replace(full, serial=2, members=full.members[:-1]))
    run_rounds(fleet, 2)
    fleet.set_roster(replace(full, serial=3))
    run_rounds(fleet, 2)
    sites = [report.sites for report in status(fleet).history]
    assert (sites[0], sites[-1]) == (5, 6)


def test_rounds_keep_their_interval_and_the_model_does_not_wait_for_it():
    fleet = training_fleet(seekers(3), settings={"interval": 600.0})
    fleet.run(seconds=10)
    assert (status(fleet).state, fleet.models["s0"].version) == ("idle", 1)
    run_rounds(fleet, 1)
    assert fleet.now == 602


@pytest.mark.parametrize("change", ["drift", "growth", "newcomer"])
def test_training_rests_once_converged_and_resumes_on_a_change(change):
    learners = seekers(4)
    learners["s3"].count = 0
    fleet = training_fleet(learners)
    fleet.run(seconds=50_000)
    rested = status(fleet)
    assert (rested.state, rested.rounds_done) == ("resting", learners["s0"].trainings)
    assert 10 < rested.rounds_done < 25
    assert fleet.models["s0"].version == rested.version
    for name, learner in learners.items():
        learner.target += 0.2 * (change == "drift")
        learner.count *= 3 if change == "growth" else 1
        learner.count += 1000 * (change == "newcomer" and name == "s3")
    run_rounds(fleet, 10, seconds=3700)
    assert said(fleet, "training resumes") == [AGGREGATOR]
    assert not said(fleet, "rolled back")


def test_a_new_context_starts_the_model_afresh_under_a_higher_number():
    fleet = training_fleet(seekers(3))
    run_rounds(fleet, 3)
    fleet.tasks = [Train(TASK, b"toy", np.ones(8, np.float32), b"new scaler")]
    fleet.start(AGGREGATOR)
    assert (status(fleet).version, status(fleet).rounds_done, weights(fleet)[0]) == (4, 0, 1)
    run_rounds(fleet, 2)
    assert fleet.models["s0"].context == b"new scaler"


@pytest.mark.parametrize("lost", ["update", "agreed", "share"])
def test_a_clock_that_is_set_back_does_not_hang_a_round(lost):
    fleet = training_fleet(seekers(3), start=1e9)
    fleet.tamper = lambda to, delivery: None if delivery.kind == lost else delivery
    fleet.run(seconds=3)
    fleet.tamper, fleet.now = lambda to, delivery: delivery, 0.0
    fleet.handle(AGGREGATOR, lambda engine: engine.tick(fleet.now))
    run_rounds(fleet, 2, seconds=10)


def test_only_silent_sites_are_reminded():
    fleet = training_fleet(seekers(6), settings={"schedule": "fedavg"})
    fleet.stop("s5")
    fleet.run(seconds=100)
    assert {to for to, delivery in fleet.traffic if delivery.kind == "remind"} == {"s5"}
