"""The site on its own: polls in, readings stored, alerts out. It needs neither fleet nor broker."""

import logging
import time
from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace

from gridagent.classification.desk import Desk
from gridagent.config import Config
from gridagent.core.protocol.alerts import Alert
from gridagent.core.protocol.roster import Roster
from gridagent.daemon.detector import Detector, Post
from gridagent.daemon.devices import DeviceState
from gridagent.daemon.groups import plan_groups
from gridagent.daemon.outbox import Outbox
from gridagent.daemon.recorder import Recorder
from gridagent.daemon.worker import Worker
from gridagent.modbus.poller import Poll, Poller
from gridagent.store.series import Origin, Series

log = logging.getLogger(__name__)

# How long one pass of the loop may spend on switching devices to a new model.
_SWITCH_SECONDS = 0.005


class Station:
    """`post` puts a poll, or a function to call, on the daemon's loop."""

    def __init__(
        self, config: Config, worker: Worker, post: Callable[[Poll | Callable[[], None]], None]
    ) -> None:
        self.recorder = Recorder(config.data_dir, config.storage)
        self.outbox = Outbox(config.data_dir)
        self.devices: dict[str, DeviceState] = {}
        self.detectors: list[Detector] = []
        self.posts: dict[str, list[Post]] = {}
        self.misfits: list[str] = []
        self._series: dict[str, Series] = {}
        self._worker, self._post = worker, post
        self._classes = Desk(config.data_dir, self.outbox.add, post)
        self._poller: Poller | None = None

    def polls_as(self, config: Config) -> bool:
        """Whether the poller already reads just what `config` asks for. A profile's file may have changed."""
        known = [(state.device, state.device.channels) for state in self.devices.values()]
        return self._poller is not None and known == [(device, device.channels) for device in config.devices]

    def stop_polling(self) -> None:
        if self._poller:
            self._poller.stop()
            self._poller = None

    def configure(self, config: Config, roster: Roster | None) -> None:
        """If the devices change, polling must have been stopped and its last polls handled."""
        self.recorder.settings = config.storage
        self._plan_detectors(config, roster)
        if self._poller is None:
            self.devices = {d.name: self.devices.get(d.name) or DeviceState(d) for d in config.devices}
            for device in config.devices:
                self.devices[device.name].device = device
            self._series = {
                d.name: Series(
                    d.name, tuple(c.name for c in d.channels), d.interval, tuple(map(Origin.of, d.channels))
                )
                for d in config.devices
            }
            self._poller = Poller(config.devices, self._post)
            self._poller.start()

    def turning(self) -> bool:
        return self._poller is not None and self._poller.turning()

    def handle(self, polls: Sequence[Poll]) -> None:
        """Polls that have piled up are scored as one block a device, so a loop that lags catches up."""
        blocks: dict[str, list[Poll]] = {}
        for poll in polls:
            self.devices[poll.device].note(poll)
            if not poll.down:
                self.recorder.add(self._series[poll.device], poll.time, poll.values)
            blocks.setdefault(poll.device, []).append(poll)
        alerts: list[Alert] = []
        switch_until = time.monotonic() + _SWITCH_SECONDS
        for device, block in blocks.items():
            times = np.array([poll.time for poll in block])
            values = np.array([poll.values for poll in block], np.float64)
            for post in self.posts[device]:
                if post.next_model and time.monotonic() < switch_until:
                    post.take_model()
                alerts += post.feed(times, values)
        if alerts:
            self._classes.pass_on(alerts)
        self._classes.tick()

    def close(self) -> None:
        self.recorder.close()
        self.outbox.close()

    def _plan_detectors(self, config: Config, roster: Roster | None) -> None:
        groups, misfits = plan_groups(config.devices, roster)
        for misfit in misfits:
            if misfit not in self.misfits:
                log.warning(misfit)
        self.misfits = misfits
        self._classes.seat(groups)
        open_alerts = list(self.outbox.open.values())
        kept = {d.group: d for d in self.detectors if d.config.detection == config.detection}
        sections = config.for_jobs()
        self.detectors = [
            kept.get(group) or Detector(group, sections, open_alerts, self.recorder, self._worker, self._post)
            for group in groups
        ]
        self.posts = {}
        for detector in self.detectors:
            detector.config = sections
            for post in detector.posts:
                self.posts.setdefault(post.seat.device, []).append(post)
        watched = {alert.id for posts in self.posts.values() for post in posts for alert in post.watch.active}
        if orphans := [alert for alert in open_alerts if alert.id not in watched]:
            self._classes.pass_on(
                [replace(a, revision=a.revision + 1, end=max(a.start, time.time())) for a in orphans]
            )
