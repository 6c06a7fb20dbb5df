"""Reads a TOML file that a person wrote."""

import re
import tomllib
from pathlib import Path
from typing import Any

from gridagent.core.errors import UserError

MAX_BYTES = 8 << 20


def read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise UserError(
                f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB; is it the right file?"
            )
        # Text that was pasted from a web page or a manual brings no-break spaces.
        text = re.sub(r"\r\n?", "\n", data.decode("utf-8-sig")).replace("\xa0", " ")
        return tomllib.loads(text)
    except FileNotFoundError:
        raise UserError(f"{path} does not exist; check the path") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}; {_mend(str(error), text)}") from None
    except RecursionError:
        raise UserError(f"{path} nests too deeply to be a config; is it the right file?") from None


def _mend(error: str, text: str) -> str:
    number = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(number[1]) - 1 if number else -1].strip()
    if error.startswith(("Cannot overwrite", "Cannot declare")):
        return "give each key once, and each device and channel a heading of its own in [[double brackets]]"
    if line.startswith("```"):
        return "remove the lines of ``` that were copied with it"
    if re.search(r"= *0\d", line):
        return "write numbers without leading zeros, and hexadecimal ones as 0x1F"
    return "text needs straight quotes, and numbers a decimal point"
