import os
import random
import tracemalloc
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import msgpack
from msgspec.structs import replace

from gridagent.core.protocol.messages import Delivery
from gridagent.core.protocol.names import AGGREGATOR
from gridagent.core.protocol.sums import wire
from gridagent.core.protocol.sums.programs import Announce, Ask, Field, Program, Train
from gridagent.core.protocol.sums.training import Lesson
from gridaggregator.rounds import cohorts
from gridaggregator.rounds.settings import RoundSettings
from support.rounds import BITS, TASK, Meter, Tapped, run_rounds, seekers, status, training_fleet


@pytest.fixture
def fleet():
    """In its first round, with an update from s0 on the way."""
    fleet = training_fleet(seekers(4), bits=BITS, duration=lambda site, round: 1.0 if site == "s0" else 1.5)
    fleet.run(lambda: fleet.sent("update", "s0"))
    return fleet


def test_bad_updates_are_counted_and_the_round_completes(fleet):
    (body,) = fleet.sent("update", "s0")
    parcel = wire.decode(body, wire.Parcel)
    forged = replace(parcel, capsules=(replace(parcel.capsules[0], signature=bytes(64)),))
    for sender, bad in [
        ("s0", body[:-9]),
        ("s0", b"\x02" + body[1:]),
        ("s1", body),
        ("s0", wire.encode(forged)),
        ("s0", wire.encode(replace(parcel, ciphertexts=parcel.ciphertexts * 1000))),
    ]:
        fleet.deliver(AGGREGATOR, Delivery(sender, "update", bad))
    run_rounds(fleet, 1)
    fleet.deliver(AGGREGATOR, Delivery("s0", "update", body))
    reasons = "malformed", "newer format", "foreign", "forged", "altered", "replayed"
    assert fleet.engine.dropped == dict.fromkeys(reasons, 1)
    assert status(fleet).history[0].sites == 4


def test_a_flood_takes_no_memory_fills_no_log_and_gets_no_echo(fleet):
    (body,) = fleet.sent("update", "s0")
    flood = [("update", body), ("update", body[:50]), ("fetch", wire.encode(wire.Fetch("toy"))), ("odd", b"")]
    tracemalloc.start()
    actions = [a for kind, bad in flood * 1000 for a in fleet.engine.deliver(Delivery("s0", kind, bad), 1.0)]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(body) * 200
    assert len(actions) < 25
    assert fleet.engine.dropped.total() == 3998
    run_rounds(fleet, 1)


def test_mutated_messages_never_raise():
    dice = random.Random(0)
    fleet = training_fleet(seekers(4), bits=BITS, regions={"r": ["s0", "s1"]}, settings={"rounds": 2})
    tried = set()

    def mutate(to, delivery):
        tried.add(delivery.kind.partition("/")[0])
        for _ in range(25):
            body = bytearray(delivery.body)
            at = dice.randrange(min(len(body), dice.choice([16, 400, 10**6])))
            body[at : at + dice.choice([1, 1, 4, 10**6])] = dice.randbytes(dice.choice([0, 1, 1, 4]))
            fleet.later(0.0, lambda body=bytes(body): fleet.deliver(to, replace(delivery, body=body)))
        return delivery

    fleet.tamper = mutate
    fleet.run(lambda: status(fleet).state == "finished", seconds=100)
    assert tried >= {"call", "update", "agree", "agreed", "open", "share"}
    assert fleet.engine.dropped["malformed"] > 100


LESSON = b"\x01\x9a\xc4\x03toy"
ODD = (
    None, True, -1, 0, 1, 2**31, 2**62, 2**64 - 1, 1e-300, 1e300, float("nan"), float("inf"),
    "", "s1", "training", "groups", "check", "x" * 97, "a/#\n",
    b"", b"\x01", bytes(32), b"\xff" * 97, [], [[]], {},
)  # fmt: skip


def with_one_odd_value(value, dice):
    """The message is still well formed, so that it gets past the decoder more often than not."""
    if isinstance(value, bytes) and value.startswith(LESSON) and dice.random() < 0.9:
        return wire.encode(with_one_odd_value(msgpack.decode(value[1:]), dice))
    if not (value and isinstance(value, list | dict)) or dice.random() < 0.05:
        return dice.choice([odd for odd in ODD if type(odd) is type(value)] * 20 + list(ODD))
    if isinstance(value, list) and dice.random() < 0.05:
        return dice.choice([value[1:], value * 2])
    place = dice.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[place] = with_one_odd_value(value[place], dice)
    return value


def made_consistent(body):
    """A call whose digests are right, as its signer could make them."""
    with suppress(wire.ProtocolError):
        call = wire.decode(body, wire.Call)
        head = replace(call.signed.head, payload=wire.digest(call.payload))
        if head.mode == "training":
            head = replace(head, recipe=wire.decode(call.payload, Lesson).recipe)
        return wire.encode(replace(call, signed=replace(call.signed, head=head)))
    return body


def fuzz_a_fleet(seed):
    """Returns the kinds of message that came up."""

    def program(fleet):
        while True:
            yield Announce("price", b"1")
            yield Ask("load", b"", (Field("kw", 2),), wait=5.0)

    dice, tried = random.Random(seed), set()
    parts = {name: {TASK: one, "p": Meter(0.5, grouped=False)} for name, one in seekers(6).items()}
    parts["s5"][TASK].count = 0
    fleet = Tapped(
        {name: (lambda task, context, name=name: parts[name].get(task)) for name in parts},
        [Train(TASK, b"toy", np.zeros(8, np.float32)), Program("p", program)],
        RoundSettings(interval=0, retry=1.0, timeout=5.0, max_staleness=0),
        bits=BITS,
        signed=False,
        duration=lambda site, round: 4.0 if site == "s4" else 1.0,
        regions={"r": ["s0", "s1"]},
    )
    perform = fleet.perform

    def as_the_daemon_does(site, work):
        try:
            return perform(site, work)
        except ValueError as error:
            return error

    def mutate(to, delivery):
        tried.add(kind := delivery.kind.partition("/")[0])
        for _ in range(4):
            body = wire.encode(with_one_odd_value(msgpack.decode(delivery.body[1:]), dice))
            odd = replace(delivery, body=made_consistent(body) if kind == "call" else body)
            fleet.later(dice.choice([0.0, 0.1]), partial(fleet.deliver, to, odd))
        fleet.later(0.05, partial(fleet.deliver, to, delivery))

    fleet.tamper, fleet.perform = mutate, as_the_daemon_does
    fleet.later(10, partial(fleet.post, AGGREGATOR, Delivery("s0", "seen", wire.encode(wire.Seen(TASK, 50)))))
    fleet.run(seconds=12)
    assert all(one.state != "failed" for one in fleet.engine.status())
    return tried


def test_any_value_in_any_field_of_any_message_is_handled_even_if_properly_signed():
    tried = set().union(*map(fuzz_a_fleet, range(int(os.environ.get("STORMS", "40")) // 8)))
    assert tried == {
        "call", "notice", "remind", "fetch", "relaying", "update", "abstain", "dropped", "seen",
        "agree", "agreed", "refused", "open", "share",
    }  # fmt: skip


@given(
    st.binary(max_size=200), st.sampled_from([wire.Call, wire.Parcel, wire.Cohort, wire.Unlock, wire.Notice])
)
def test_arbitrary_bytes_are_a_protocol_error(body, kind):
    with pytest.raises(wire.ProtocolError):
        wire.decode(b"\x01" + body + b"\xc1", kind)


@given(st.lists(st.integers(1, 6), max_size=30), st.integers(3, 5), st.integers(12, 20))
def test_cohorts_stay_within_their_limits_and_leave_nobody_out_needlessly(sizes, least, most):
    made = cohorts.within(list(enumerate(sizes)), lambda part: part[1], least, most)
    assert all(least <= sum(size for _, size in cohort) <= most for cohort in made)
    used = [index for cohort in made for index, _ in cohort]
    assert len(set(used)) == len(used)
    if sum(sizes) >= least and most >= 2 * least + 6:
        assert len(used) == len(sizes)
