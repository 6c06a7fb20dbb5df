"""Reads a TOML file into typed sections, and says which key is wrong and what was likely meant."""

import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from gridagent.core.errors import UserError
from gridagent.core.tomlfile import read_toml

T = TypeVar("T")


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of a config file. msgspec does not inherit `kw_only`, so subclasses repeat it."""


class SettingError(UserError):
    pass


def load(path: Path, kind: type[T]) -> T:
    """Every field of type `Path` is taken relative to the file's folder."""
    try:
        return convert(read_toml(path), kind, path.absolute().parent)
    except SettingError as error:
        raise UserError(f"{path}: {error}") from None


def convert(document: dict[str, Any], kind: type[T], folder: Path = Path()) -> T:
    def resolve(wanted: type, value: object) -> Path:
        if wanted is not Path or not isinstance(value, str):
            raise TypeError("Expected a path in quotes")
        return folder / Path(value).expanduser()

    try:
        return msgspec.convert(document, kind, dec_hook=resolve)
    except msgspec.ValidationError as error:
        raise SettingError(_explain(str(error), document, kind)) from None


_TOML_WORDS = {"object": "a table", "array": "a list", "str": "text in quotes", "int": "a whole number",
               "float": "a number", "bool": "true or false"}  # fmt: skip


def _explain(message: str, document: dict[str, Any], kind: type) -> str:
    problem, _, at = message.partition(" - at `$")
    place, value, wanted = _follow(re.findall(r"\w+", at), document, kind)
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        keys = [field.encode_name for info in wanted for field in getattr(info, "fields", ())]
        problem = f"unknown key `{unknown[1]}`; {_likely(unknown[1], keys)}"
    elif missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        problem = f"the key `{missing[1]}` is missing; add it"
    elif problem.startswith("Invalid enum value"):
        choices = [str(choice) for info in wanted for choice in getattr(info, "values", ())]
        mend = "write it without quotes" if value in choices else _likely(str(value), choices)
        problem = f"{value!r} is not a choice; {mend}"
    elif problem.startswith("Expected `array`, got `object`"):
        problem = "this is a list of tables; write its heading in double brackets, [[like.this]]"
    elif problem.startswith("Expected"):
        problem = re.sub(r"`(\w+)(?: \| null)?`", lambda word: _TOML_WORDS.get(word[1], word[0]), problem)
        problem = f"{value!r} does not fit: e{problem[1:]}"
    return f"{place}: {problem}" if place else problem


def _follow(steps: list[str], value: Any, kind: type) -> tuple[str, Any, list[Any]]:
    """Walks msgspec's path: the place in the user's words, the value there, and the types it may have."""
    import msgspec.inspect

    def options(info: Any) -> list[Any]:
        return list(getattr(info, "types", [info]))

    place, wanted = "", options(msgspec.inspect.type_info(kind))
    for step in steps:
        if isinstance(value, list):
            value = value[int(step)]
            name = value.get("name") if isinstance(value, dict) else None
            place += f' "{name}"' if name else f" no. {int(step) + 1}"
            inner = [info.item_type for info in wanted if hasattr(info, "item_type")]
        elif isinstance(value, dict) and step in value:
            value = value[step]
            place += f", {step}" if place else step
            inner = [f.type for info in wanted for f in getattr(info, "fields", ()) if f.encode_name == step]
        else:
            break
        wanted = [option for info in inner for option in options(info)]
    return place, value, wanted


def _likely(word: str, choices: list[str]) -> str:
    import difflib

    by_lower = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(word.lower(), by_lower, n=1):
        return f"did you mean `{by_lower[close[0]]}`?"
    return f"use one of: {', '.join(choices)}" if choices else "remove it"
