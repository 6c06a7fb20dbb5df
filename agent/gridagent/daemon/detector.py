"""One group's detector at work: feeds each device's watch, and keeps the model fresh through the worker."""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from sqlite3 import Error as DatabaseError

import numpy as np

from gridagent.config import Config
from gridagent.core.errors import UserError
from gridagent.core.host.database import DamagedDatabaseError
from gridagent.core.protocol.alerts import Alert
from gridagent.core.protocol.sums.actions import NewModel
from gridagent.daemon.backoff import Backoff
from gridagent.daemon.groups import Group, Seat
from gridagent.daemon.recorder import Recorder
from gridagent.daemon.refresh import why_refresh
from gridagent.daemon.tasks import refresh_detector
from gridagent.daemon.worker import Worker
from gridagent.detection.layout import Floats, History
from gridagent.detection.model import DetectorModel
from gridagent.detection.watch import Watch
from gridagent.store import models
from gridagent.store.models import Refresh, StoredModel
from gridagent.store.readings import Readings
from gridagent.store.series import Origin

log = logging.getLogger(__name__)

RECENT_ROWS = 32
LEAD_IN_ROWS = 256
# Shared among the devices that alert, so that a restart stays quick and small.
MAX_REPLAY_ROWS, MAX_REPLAY_VALUES = 50_000, 1_000_000


class Post:
    """A device's watch, with the last readings, from which a new model picks up without a blind spell."""

    def __init__(self, seat: Seat, config: Config, open_alerts: Iterable[Alert]) -> None:
        self.seat = seat
        self.watch = Watch(seat.device, seat.layout, config.detection, filter(self._is_ours, open_alerts))
        self.next_model: DetectorModel | None = None
        self._columns = np.array(seat.columns)
        self._lacking = np.flatnonzero(self._columns < 0)
        self._recent = np.empty((RECENT_ROWS, 1 + len(seat.columns)))
        self._count = 0

    def feed(self, times: Floats, polls: Floats) -> list[Alert]:
        values = polls[:, self._columns]
        if len(self._lacking):
            values[:, self._lacking] = np.nan
        alerts = self.watch.feed(times, values)
        self.remember(times, values)
        return [alert for alert in alerts if self._is_ours(alert)]

    def remember(self, times: Floats, values: Floats) -> None:
        for at, row in zip(times[-RECENT_ROWS:].tolist(), values[-RECENT_ROWS:], strict=True):
            slot = self._recent[self._count % RECENT_ROWS]
            slot[0], slot[1:] = at, row
            self._count += 1

    def resume(self, stored: History) -> None:
        self.remember(stored.times, stored.values)
        if self.next_model:
            self.watch.set_model(self.next_model, stored)
            self.next_model = None

    def take_model(self) -> None:
        if self.next_model:
            rows = self._recent[np.arange(max(0, self._count - RECENT_ROWS), self._count) % RECENT_ROWS]
            self.watch.set_model(self.next_model, History(rows[:, 0], rows[:, 1:]))
            self.next_model = None

    def _is_ours(self, alert: Alert) -> bool:
        """A device falls silent once, however many seats it has."""
        if alert.device != self.seat.device:
            return False
        return alert.channels[0] in self.seat.layout.names if alert.channels else not self.seat.spare


class Detector:
    """`later` runs a function on the daemon's loop; it is the only thing called from other threads."""

    def __init__(
        self,
        group: Group,
        config: Config,
        open_alerts: Sequence[Alert],
        recorder: Recorder,
        worker: Worker,
        later: Callable[[Callable[[], None]], None],
    ) -> None:
        self.group, self.config = group, config
        self.posts = [Post(seat, config, open_alerts) for seat in group.seats]
        self.model: DetectorModel | None = None
        self.problem: str | None = None
        self.training = False
        self._recorder, self._worker, self._later = recorder, worker, later
        self._last: Refresh | None = None
        self._backoff = Backoff()
        self._resume(open_alerts)

    @property
    def name(self) -> str:
        others = len(self.posts) - 1
        return self.group.task or self.posts[0].seat.device + f" and {others} like it" * bool(others)

    def rows(self, seat: Seat) -> dict[str, int]:
        """How many stored rows there are to learn from, for each channel that the device has."""
        counts, wanted = [0] * len(seat.columns), seat.series
        for series, added in self._recorder.added.get(seat.device, {}).items():
            for column in series.teaches(wanted):
                counts[column] += added
        return {name: n for name, n, at in zip(wanted.channels, counts, seat.columns, strict=True) if at >= 0}

    def ready(self, task: str) -> bool:
        """Whether it has something to add to this task of the fleet's."""
        if task == self.group.threshold_task:
            return self.config.detection.scope == "fleet" and self.model is not None
        return task == self.group.task and max(self._now(None).rows.values()) >= self.config.detection.warmup

    def tick(self, offer: NewModel | None) -> None:
        """`offer` is the fleet's newest model for this group."""
        if self.training or self._backoff.waiting:
            return
        now = self._now(offer.version if offer else None)
        if why := why_refresh(now, self._last, self.model.devices if self.model else (), self.config):
            log.info("training the detector of %s: %s", self.name, why)
            # Without news from the fleet, the site goes on from what it has learned itself.
            news = (
                offer
                if offer and not (self.model and self._last and self._last.version == offer.version)
                else None
            )
            fleet = (news.weights, news.version) if news else (None, 0)
            self.training = True
            job = self._worker.submit(refresh_detector, self.config, self.group, self.model, *fleet)
            job.add_done_callback(lambda job: self._finish(now, job))

    def _now(self, version: int | None) -> Refresh:
        counts = {seat.device: self.rows(seat).values() for seat in self.group.seats}
        return Refresh(
            time.time(),
            {device: max(rows) for device, rows in counts.items()},
            version,
            {device: min(rows) for device, rows in counts.items()},
            {seat.device: seat.origins for seat in self.group.seats},
        )

    def _finish(self, attempt: Refresh, job: Future[tuple[bytes | None, str]]) -> None:
        """On the worker's thread, where loading and saving the model delay no alert."""
        try:
            data, reason = job.result()
            model = _open(data) if data else None
        except Exception as error:  # noqa: BLE001  (whatever went wrong, the old model stays)
            self._later(lambda error=error: self._fail(error))  # type: ignore[misc]
            return
        if data:
            try:
                models.save(self.config.data_dir, self.group.key, StoredModel(attempt, data))
            except OSError as error:
                log.warning("the detector cannot be stored (%s); a restart trains it again", error.strerror)
        self._later(lambda: self._succeed(attempt, model, reason))

    def _succeed(self, attempt: Refresh, model: DetectorModel | None, reason: str) -> None:
        self.training, self.problem, self._last = False, None, attempt
        self._backoff.succeeded()
        if model:
            self._use(model)
            origin = f"the fleet's model {model.version}" if model.version else "a model of its own"
            log.info("the detector of %s uses %s (%s)", self.name, origin, reason)
        else:
            log.info("the detector of %s is unchanged: %s", self.name, reason)

    def _fail(self, error: Exception) -> None:
        self._recorder.damaged |= isinstance(error, DamagedDatabaseError)
        self.training, self.problem = False, f"the detector of {self.name} could not be trained: {error}"
        log.error("%s (next try in %.0f s)", self.problem, self._backoff.failed())

    def _use(self, model: DetectorModel) -> None:
        self.model = model
        for post in self.posts:
            post.next_model = model

    def _resume(self, open_alerts: Sequence[Alert]) -> None:
        try:
            if stored := models.load(self.config.data_dir, self.group.key, StoredModel):
                self._use(_open(stored.model))
                self._last = stored.refresh
        except UserError as error:
            log.warning("the detector of %s is trained anew: %s", self.name, error)
        alerting = {alert.device for alert in open_alerts if alert.kind == "anomaly"}
        for post in self.posts:
            seat = post.seat
            if self._last and not all(
                map(Origin.agrees, seat.origins, self._last.origins.get(seat.device, ()))
            ):
                log.info("%s is read in a new way, so its old limits no longer hold", seat.device)
                post.next_model = None
                del self._last.rows[seat.device]
            with suppress(DatabaseError, UserError), closing(Readings(self.config.data_dir)) as readings:
                post.resume(History(*readings.newest(seat.series, self._rows_to_replay(post, len(alerting)))))
            post.take_model()

    def _rows_to_replay(self, post: Post, alerting: int) -> int:
        """An open anomaly ends when its channels are back at their earlier level, so that is replayed."""
        starts = [alert.start for alert in post.watch.active if alert.kind == "anomaly"]
        if not starts:
            return LEAD_IN_ROWS
        layout = post.seat.layout
        seconds = min(abs(time.time() - min(starts)), self.config.detection.relearn_after)
        share = min(MAX_REPLAY_ROWS, MAX_REPLAY_VALUES // len(layout.names)) // alerting
        return LEAD_IN_ROWS + min(int(seconds / layout.interval), share)


def _open(data: bytes) -> DetectorModel:
    model = DetectorModel.parse(data)
    model.network  # noqa: B018  (opens the session now)
    return model
