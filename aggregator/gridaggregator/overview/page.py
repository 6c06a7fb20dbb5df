"""The fleet's view as HTML. Sites write much of its text, so all of it is escaped."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from gridagent.core.text import describe_class
from gridagent.core.times import span
from gridaggregator.overview.charts import digest, loss_chart
from gridaggregator.overview.view import FleetView, MemberView, ago
from gridaggregator.rounds.status import some


def render(view: FleetView) -> str:
    return _template().render(view=view)


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(ago=ago, some=some, span=span, brief=_brief, mood=_mood)
    environment.filters.update(classed=describe_class, digest=digest, loss_chart=loss_chart)
    return environment.get_template("page.html")


def _brief(value: Any) -> str:
    if isinstance(value, list):
        return some([_brief(item) for item in value])
    if isinstance(value, dict):
        return "; ".join(f"{key}: {_brief(item)}" for key, item in value.items())
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1e4 else f"{value:.4g}"
    return "-" if value is None else str(value)


def _mood(member: MemberView) -> str:
    if member.state in ("unseen", "unknown"):
        return "idle"
    if member.state != "up":
        return "bad"
    return "aside" if member.set_aside else "warn" if member.remarks or member.open_alerts else "good"
