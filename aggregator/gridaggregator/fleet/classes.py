"""Device classes as an operator types them: NAME=LAYOUT[@SECONDS]."""

import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any

import msgspec

from gridagent.core.errors import UserError
from gridagent.core.protocol.roster import ClassChannel, DeviceClass
from gridagent.core.tomlfile import read_toml

_FORM = "NAME=PROFILE@SECONDS, NAME=PROFILE.toml@SECONDS or NAME=CHANNEL:UNIT,CHANNEL:UNIT@SECONDS"


def parse_class(text: str) -> DeviceClass:
    name, equals, rest = (part.strip() for part in text.partition("="))
    layout, _, seconds = rest.rpartition("@") if "@" in rest else (rest, "", "1")
    if not (equals and layout):
        raise UserError(f"{text!r} is not a device class; write {_FORM}")
    try:
        interval = float(seconds.strip().removesuffix("s"))
    except ValueError:
        raise UserError(
            f"{seconds!r} is not an interval; write seconds with a decimal point, as in @0.5"
        ) from None
    try:
        text.encode()
        return DeviceClass(name, _channels(layout.strip()), interval)
    except UnicodeEncodeError:
        raise UserError(f"{text!r} is not UTF-8; set the terminal to UTF-8, or use plain letters") from None
    except ValueError as error:
        raise UserError(str(error)) from None


def _channels(layout: str) -> tuple[ClassChannel, ...]:
    # The profiles are read as data: only the names and units of their channels matter here.
    profiles = {
        file.name.removesuffix(".toml"): file
        for file in (files("gridagent") / "modbus" / "profiles").iterdir()
    }
    if layout in profiles:
        return _of_profile(tomllib.loads(profiles[layout].read_text()), layout)
    if layout.endswith(".toml"):
        return _of_profile(read_toml(Path(layout)), layout)
    if not {",", ":"} & set(layout):
        raise UserError(
            f"there is no profile {layout}; list CHANNEL:UNIT,... or use: {', '.join(sorted(profiles))}"
        )
    pairs = (item.partition(":") for item in layout.split(",") if item.strip())
    return tuple(ClassChannel(name.strip(), unit.strip()) for name, _, unit in pairs)


def _of_profile(profile: dict[str, Any], source: str) -> tuple[ClassChannel, ...]:
    try:
        return msgspec.convert(profile.get("channel"), tuple[ClassChannel, ...])
    except msgspec.ValidationError:
        raise UserError(f"{source} is not a profile; it needs a `channel` list, each with a `name`") from None
