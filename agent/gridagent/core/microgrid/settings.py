"""What the `[microgrid]` tables of a site and of the aggregator have in common. No numpy."""

import re
from datetime import date, datetime, time, timedelta

from gridagent.core.energy.settings import TariffSettings, find_zone
from gridagent.core.settings import Section

TASK = "microgrid"
MAX_KW = 1e6


class Calendar(Section, frozen=True, kw_only=True):
    """A cluster has one clock and one tariff. With two tariffs, a site could resell the cheaper one."""

    timezone: str
    tariff: TariffSettings

    def __post_init__(self) -> None:
        find_zone(self.timezone)

    def tomorrow(self, now: float) -> date:
        return datetime.fromtimestamp(now, find_zone(self.timezone)).date() + timedelta(1)

    def on_eve(self, day: date, clock: str) -> float:
        """When the local clock shows this time on the day before."""
        return datetime.combine(day - timedelta(1), parse_clock(clock), find_zone(self.timezone)).timestamp()


def local_time(moment: float, zone: str) -> str:
    return datetime.fromtimestamp(moment, find_zone(zone)).strftime("%Y-%m-%d %H:%M")


def parse_clock(text: str) -> time:
    """Not `time.fromisoformat`, to which 18.30 is three tenths of a second past 18:00."""
    if not (found := re.fullmatch(r"([01]?\d|2[0-3])[:.]([0-5]\d)(?::([0-5]\d))?", text.strip())):
        raise ValueError(f"{text!r} is not a time of day on the local clock; write it like 18:00")
    hour, minute, second = map(int, found.groups("0"))
    return time(hour, minute, second)
