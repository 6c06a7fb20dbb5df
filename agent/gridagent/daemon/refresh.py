"""When a detector is trained again."""

from collections.abc import Collection, Mapping

from gridagent.config import Config
from gridagent.store.models import Refresh


def why_refresh(now: Refresh, last: Refresh | None, scoring: Collection[str], config: Config) -> str | None:
    """A reason to train, given the state `now` and at the `last` try; or None."""
    warmup, history = config.detection.warmup, config.detection.history
    ready: Mapping[str, int] = {device: rows for device, rows in now.rows.items() if rows >= warmup}
    if not ready:
        return None
    if last is None:
        return "the warm-up is over"
    if now.version is not None and now.version != last.version:
        return f"the fleet has model {now.version}"
    for device, rows in ready.items():
        before = last.rows.get(device, 0)
        if device not in scoring and (before < warmup or abs(rows - before) >= warmup / 2):
            return f"{device} has warmed up"
        # Early thresholds rest on little data.
        if rows - before >= min(before, history):
            return f"{device} has {rows - before} new readings"
        # A channel that was added or is read anew goes through the same steps, with a count of its own.
        fewest, known = now.fewest.get(device, rows), last.fewest.get(device, before)
        if fewest >= warmup and (known < warmup or not 0 <= fewest - known < min(known, history)):
            return f"every channel of {device} has {fewest} readings or more"
    # The distance counts either way, so that a clock that was set back does not stall training.
    if now.rows != last.rows and abs(now.time - last.time) >= 3600 * config.training.refresh_hours:
        return "it is due"
    return None
