"""The daemon's account of itself: what is wrong, what to do about it, and the figures behind that."""

import os
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from gridagent.config import Config
from gridagent.core.protocol.membership import RENEWAL_NOTICE
from gridagent.core.protocol.reports import Health
from gridagent.core.times import iso, span
from gridagent.daemon.control import Status
from gridagent.daemon.detector import Detector, Post
from gridagent.daemon.devices import DeviceState
from gridagent.daemon.station import Station
from gridagent.daemon.uplink import Uplink
from gridagent.role import Role
from gridagent.store.alerts import Shelf
from gridagent.store.damage import set_aside

FORMAT = 1
# One lost reply is not a problem.
_FAILING_POLLS = 2
_UNACKNOWLEDGED_SECONDS = 60.0


class Problem(NamedTuple):
    """`what` goes to the control room, so it holds no reading, address or path; `detail` stays on the box."""

    what: str
    detail: str
    serious: bool = True


def find_problems(config: Config, station: Station, uplink: Uplink, roles: Sequence[Role]) -> list[Problem]:
    return [
        *_device_problems(station, roles),
        *_storage_problems(config, station),
        *_uplink_problems(station, uplink),
    ]


def _device_problems(station: Station, roles: Sequence[Role]) -> Iterator[Problem]:
    if not station.turning():
        yield Problem("polling has stalled", "restart the daemon")
    if not (station.devices or roles):  # a role that needs a device cannot be configured without one
        yield Problem("no device is watched", "add a [[device]] to the config and reload", serious=False)
    for name, state in station.devices.items():
        if state.failing >= min(_FAILING_POLLS, state.polls or 1):
            what = f"{name} is down" if state.down else f"{name} cannot be read in full"
            yield Problem(what, f"{state.last_error}; `gridagent check` tries it again")
        if state.hint:
            yield Problem(f"the values of {name} look scrambled", state.hint)
    for misfit in station.misfits:
        yield Problem("a device does not fit its class", misfit)
    for detector in station.detectors:
        if detector.problem:
            yield Problem("training failed", f"{detector.problem}; `gridagent run --verbose` logs more")
        for post in detector.posts:
            rows, warmup = detector.rows(post.seat), detector.config.detection.warmup
            if post.watch.scoring and (new := [name for name, count in rows.items() if count < warmup]):
                detail = f"{', '.join(new)}; only fixed limits watch them until they have {warmup} readings"
                yield Problem(f"some channels of {post.seat.device} are warming up", detail, serious=False)


def _storage_problems(config: Config, station: Station) -> Iterator[Problem]:
    for problem in (station.recorder.problem, station.outbox.problem):
        if problem:
            yield Problem("storage is failing", problem)
    for path in set_aside(config.data_dir):
        yield Problem("a database was damaged", f"a new one is in use; check the disk, then remove {path}")


def _uplink_problems(station: Station, uplink: Uplink) -> Iterator[Problem]:
    if uplink.problem:
        yield Problem("the site is out of its fleet's work", uplink.problem)
    if uplink.link:
        link = uplink.link.state()
        if not link.connected:
            yield Problem("there is no link to the broker", f"{link.url}: {link.error or 'still connecting'}")
        elif (waited := station.outbox.unanswered()) > _UNACKNOWLEDGED_SECONDS:
            detail = f"for {span(waited)}; they are kept and sent again; check that the aggregator is running"
            yield Problem("alerts are not acknowledged", detail)
        elif uplink.membership and link.aggregator != "up":
            detail = "check that it runs, and that the broker was reloaded after this site was added"
            yield Problem("the aggregator is not heard", detail, serious=False)
    if uplink.membership and uplink.roster:
        if uplink.roster.role(uplink.membership.identity.name) is None:
            yield Problem("the site is revoked", "ask the fleet's operator to enrol it again")
        if (expires := uplink.membership.expires) and (left := expires - time.time()) < RENEWAL_NOTICE:
            what = f"the certificate expires in {span(left)}" if left > 0 else "the certificate has expired"
            yield Problem(
                what, "ask the operator for `gridagent fleet renew`, and `join` the bundle", left <= 0
            )


def health(station: Station, problems: list[Problem]) -> Health:
    active, _, queued = station.outbox.summary()
    return Health(
        devices=len(station.devices),
        devices_down=sum(state.down for state in station.devices.values()),
        active_alerts=sum(not entry.shelved for entry in active),
        queued_alerts=queued,
        problems=tuple(dict.fromkeys(problem.what for problem in problems)),
    )


def describe(
    config: Config, since: float, station: Station, uplink: Uplink, problems: list[Problem]
) -> Status:
    active, shelves, queued = station.outbox.summary()
    shelved = {shelf.device: shelf for shelf in shelves}
    seats = {
        post.seat.device: (detector, post)
        for detector in station.detectors
        for post in detector.posts
        if not post.seat.spare
    }
    return {
        "format": FORMAT,
        "site": config.site,
        "time": iso(time.time()),
        "running": True,
        "healthy": not any(problem.serious for problem in problems),
        "pid": os.getpid(),
        "since": iso(since),
        "devices": [
            _device(state) | _detection(*seats[name]) | _shelf(shelved.get(name))
            for name, state in station.devices.items()
        ],
        "broker": _broker(uplink),
        "fleet": _fleet(uplink),
        "queued_alerts": queued,
        "dropped": {"readings": station.recorder.dropped, "alerts": station.outbox.dropped},
        "alerts": [entry.document() for entry in active],
        "problems": [problem._asdict() for problem in problems],
    }


def _device(state: DeviceState) -> dict[str, Any]:
    return {
        "name": state.device.name,
        "state": state.state,
        "last_good": _time(state.last_good),
        "last_error": state.last_error,
        "last_error_time": _time(state.last_error_time),
        "polls": state.polls,
        "errors": state.errors,
        "late": state.late,
    }


def _detection(detector: Detector, post: Post) -> dict[str, Any]:
    scoring, rows = post.watch.scoring, max(detector.rows(post.seat).values())
    warmup = 1.0 if scoring else min(rows / detector.config.detection.warmup, 1.0)
    return {
        "detector": "scoring"
        if scoring
        else "training"
        if warmup == 1 and detector.training
        else "warming up",
        "warmup": round(warmup, 3),
        "task": detector.group.task,
        "model_version": detector.model.version if detector.model and scoring else None,
    }


def _shelf(shelf: Shelf | None) -> dict[str, Any]:
    return {"shelved_until": shelf and iso(shelf.until), "shelved_reason": shelf and shelf.reason}


def _broker(uplink: Uplink) -> dict[str, Any] | None:
    if uplink.link is None:
        return None
    link = uplink.link.state()
    return {
        "url": link.url,
        "connected": link.connected,
        "aggregator": link.aggregator,
        "last_round_trip": _time(link.last_round_trip),
        "queued_messages": link.queued,
        "dropped": link.dropped,
    }


def _fleet(uplink: Uplink) -> dict[str, Any] | None:
    if not (uplink.roster and uplink.member and uplink.membership):
        return None
    status = uplink.member.status()
    return {
        "name": uplink.roster.fleet,
        "roster": uplink.roster.serial,
        "sites": len(uplink.roster.sites),
        "key_holder": status.holder,
        "certificate_expires": _time(uplink.membership.expires),
        "tasks": [
            {"task": t.task, "version": t.version, "round": t.round, "state": t.state, "time": _time(t.time)}
            for t in status.tasks
        ],
        "dropped": status.dropped,
    }


def _time(moment: float | None) -> str | None:
    return None if moment is None else iso(moment)
