"""Tries everything that a config names, once, without disturbing a daemon that is running."""

import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal

import msgspec

from gridagent import membership
from gridagent.config import Config, load_config
from gridagent.core.errors import UserError
from gridagent.core.protocol.link import try_broker
from gridagent.core.protocol.membership import RENEWAL_NOTICE
from gridagent.core.times import iso
from gridagent.daemon.control import ask
from gridagent.daemon.groups import plan_groups
from gridagent.modbus.plan import plan_reads
from gridagent.modbus.probe import Reading, readings
from gridagent.modbus.reader import Poll, by_line, poll_once
from gridagent.modbus.spec import Device
from gridagent.paths import find_config
from gridagent.roles import roles_of

_RENEW = "ask the operator for `gridagent fleet renew`, and `join` the bundle"


class Finding(msgspec.Struct, omit_defaults=True):
    subject: str
    result: Literal["ok", "warning", "failed"]
    detail: str
    readings: list[Reading] = []


class Checkup(msgspec.Struct):
    ok: bool
    findings: list[Finding]


def check_site(path: Path | None, connect: bool = True) -> Checkup:
    """A config that does not load raises UserError."""
    path = find_config(path)
    config = load_config(path)
    findings = [*_config(path, config), *_serial_load(config)]
    papers = None
    try:
        papers = membership.load(config.data_dir)
    except UserError as error:
        findings.append(Finding("fleet", "failed", str(error)))
    if papers:
        findings += _fleet(config, papers)
    if connect:
        with ThreadPoolExecutor(1) as pool:
            broker = pool.submit(_broker, config, papers)
            findings += [*_devices(config), broker.result()]
    return Checkup(all(finding.result != "failed" for finding in findings), findings)


def _config(path: Path, config: Config) -> Iterator[Finding]:
    if (count := len(config.devices)) or roles_of(config):
        yield Finding("config", "ok", f"{path}: site {config.site}, {count} device{'s' * (count != 1)}")
    else:
        yield Finding("config", "warning", f"{path} is valid, but names no device; add a [[device]]")
    folder = next(folder for folder in (config.data_dir, *config.data_dir.parents) if folder.exists())
    if not _writable(folder):
        yield Finding("data", "failed", f"cannot write in {folder}; use sudo, or change `data_dir`")


def _writable(folder: Path) -> bool:
    return folder.is_dir() and os.access(folder, os.R_OK | os.W_OK | os.X_OK)


def _serial_load(config: Config) -> Iterator[Finding]:
    """The least that the polls can take: their bytes, the silences and the pauses."""
    for devices in by_line(device for device in config.devices if device.serial):
        load = sum(
            ((8 + 5 + read.size + 7) * _bits_a_byte(device) / device.baud + device.pause) / device.interval
            for device in devices
            for read in plan_reads(device.channels, device.request_limit, device.gap_limit)
        )
        if load > 0.8:
            detail = f"the polls need {load:.0%} of the line's time or more; raise `interval` or `baud`"
            yield Finding(devices[0].line, "failed" if load > 1 else "warning", detail)


def _bits_a_byte(device: Device) -> int:
    return 9 + (device.parity != "none") + device.stop_bits


def _fleet(config: Config, papers: membership.Membership) -> Iterator[Finding]:
    roster, name = papers.roster, papers.identity.name
    if name != config.site:
        yield Finding("fleet", "failed", f"the keys are those of {name}; set `site` to that")
    elif roster.role(name) is None:
        yield Finding("fleet", "failed", "the site is revoked; ask the operator to enrol it again")
    else:
        yield Finding("fleet", "ok", f"member of {roster.fleet}, roster {roster.serial}")
    for misfit in plan_groups(config.devices, roster)[1]:
        yield Finding("class", "failed", misfit)
    if papers.expires is None:
        return
    left, date = papers.expires - time.time(), iso(int(papers.expires))
    if left <= 0:
        yield Finding("certificate", "failed", f"expired at {date}; check the clock, or {_RENEW}")
    elif left < RENEWAL_NOTICE:
        yield Finding("certificate", "warning", f"expires at {date}; {_RENEW}")
    else:
        yield Finding("certificate", "ok", f"valid until {date}")


def _broker(config: Config, papers: membership.Membership | None) -> Finding:
    try:
        url = try_broker(config.broker, papers)
    except UserError as error:
        return Finding("broker", "failed", str(error))
    return Finding(
        "broker", "ok", f"connected to {url}" if url else "none is set, so alerts stay on this box"
    )


def _devices(config: Config) -> Iterator[Finding]:
    status = ask(config.data_dir) if _writable(config.data_dir) else None
    polled = {device["name"]: device for device in status["devices"]} if status else {}
    # RTU replies do not say whom they are for, so a second master could hand the daemon wrong values.
    held = {device.line for device in config.devices if device.rtu and device.name in polled}
    polls = poll_once(device for device in config.devices if device.line not in held)
    for device in config.devices:
        if device.line in held:
            yield _as_the_daemon_sees(device, polled.get(device.name))
        else:
            yield _device(device, polls[device.name])


def _as_the_daemon_sees(device: Device, state: dict[str, Any] | None) -> Finding:
    if state and state["state"] in ("down", "partial"):
        return Finding(device.name, "failed", f"the running daemon reports: {state['last_error']}")
    reads = " and reads the device" if state and state["state"] == "up" else ""
    detail = f"not tried: the daemon holds {device.line}{reads}; stop it to try changes, or reload it"
    return Finding(device.name, "warning", detail)


def _device(device: Device, poll: Poll) -> Finding:
    values = readings(device.channels, poll)
    if problem := poll.error or poll.hint:
        return Finding(device.name, "failed", problem, values)
    missing = [reading.channel for reading in values if reading.value is None]
    if missing:
        names = ", ".join(missing[:5]) + f" and {len(missing) - 5} more" * (len(missing) > 5)
        return Finding(device.name, "warning", f"it answers, but has no value for {names}", values)
    shown = ", ".join(f"{one.channel} {one.value:.7g} {one.unit}".strip() for one in values[:3])
    return Finding(device.name, "ok", shown + f" and {len(values) - 3} more" * (len(values) > 3), values)
