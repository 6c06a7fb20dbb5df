"""The folder of an aggregator or relay, and the config in it."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from gridagent.core import settings
from gridagent.core.errors import UserError
from gridagent.core.host.files import PUBLIC, make_folder, write_atomic
from gridagent.core.protocol import membership
from gridagent.core.protocol.broker import BrokerSettings
from gridagent.core.protocol.names import AGGREGATOR
from gridagent.core.settings import Section
from gridaggregator.rounds.settings import TaskSettings

CONFIG = "aggregator.toml"
RECORDS = "fleet.db"
ROUNDS = "rounds.db"

_TEMPLATE = """\
# Every key is optional. The daemon reads this file again on SIGHUP.

[web]
# The read-only page, /metrics and /health. Whoever can reach them sees every alert, with no login.
enabled = {enabled}
# host = "127.0.0.1"
# port = 9465

[broker]
# The bundle names the broker. Set these to reach it by another address, or with a password.
# url = "mqtts://localhost:8883"
# username = "{name}"
# password_file = "broker.password"
"""
_ROUNDS_TEMPLATE = """
[rounds]
# How the fleet trains; docs/federation.md lists the keys.
"""


class WebSettings(Section, frozen=True, kw_only=True):
    enabled: bool = True
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 9465


class Config(TaskSettings, frozen=True, kw_only=True):
    web: WebSettings = WebSettings()
    broker: BrokerSettings = BrokerSettings()


def load_config(folder: Path) -> Config:
    return settings.load(folder / CONFIG, Config) if (folder / CONFIG).exists() else Config()


def prepare_folder(folder: Path, name: str) -> Path:
    """Make keys and a config, keeping any that exist. Any name but the aggregator's is a relay's."""
    joined = membership.load(folder)
    if joined and joined.identity.name != name:
        raise UserError(f"{folder} belongs to {joined.identity.name}; give {name} a --dir of its own")
    central = name == AGGREGATOR
    request = membership.make_request(make_folder(folder), name, "aggregator" if central else "relay")
    if not (folder / CONFIG).exists():
        text = _TEMPLATE.format(name=name, enabled=str(central).lower())
        write_atomic(folder / CONFIG, text + (_ROUNDS_TEMPLATE if central else ""), PUBLIC)
    return request


def load_membership(folder: Path) -> membership.Membership:
    member = membership.load(folder)
    if member and member.roster.role(member.identity.name) == "site":
        raise UserError(f"{folder} belongs to the site {member.identity.name}; give the aggregator's --dir")
    if member:
        return member
    if (folder / membership.FOLDER / membership.SIGNING_KEY).exists():
        raise UserError(f"{folder} has joined no fleet yet; run `gridagent aggregator join` with its bundle")
    raise UserError(
        f"{folder} holds no aggregator; give its folder with --dir, or run `gridagent fleet init`"
    )
