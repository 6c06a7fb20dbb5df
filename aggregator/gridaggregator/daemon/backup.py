"""The aggregator's folder as one archive, taken while it runs, and the way back."""

import shutil
import sqlite3
import tempfile
import zipfile
import zlib
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from gridagent.core.errors import UserError
from gridagent.core.host.files import SECRET, follow_folder_owner, make_folder
from gridagent.core.protocol import membership
from gridagent.core.settings import convert
from gridagent.core.tomlfile import read_toml
from gridaggregator.daemon.config import CONFIG, RECORDS, ROUNDS, Config, load_membership

VERSION = 1
MAX_BYTES = 64 << 30

_LABEL = "gridagent-backup"
_DATABASES = (RECORDS, ROUNDS)
_PAPERS = (
    membership.SIGNING_KEY,
    membership.TLS_KEY,
    membership.CERTIFICATE,
    membership.ROSTER,
    membership.BUNDLE,
)
# The bundle goes last: until it is there, a restored folder does not count as an aggregator.
_CONTENTS = (CONFIG, *_DATABASES, *(f"{membership.FOLDER}/{name}" for name in _PAPERS))


def back_up(folder: Path, archive: Path) -> None:
    load_membership(folder)
    if not archive.parent.is_dir():
        raise UserError(f"there is no folder {archive.parent}; make it first")
    if archive.exists() and not _is_backup(archive):
        raise UserError(f"{archive} exists and is no earlier backup; choose another name")
    with tempfile.TemporaryDirectory(dir=archive.parent, prefix=".backup.") as scratch:
        draft = Path(scratch) / "draft"
        draft.touch(SECRET)
        with zipfile.ZipFile(
            draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
        ) as out:
            out.writestr(_LABEL, str(VERSION))
            for name in _contents(folder / CONFIG, folder):
                if (folder / name).is_file():
                    out.write(
                        _snapshot(folder / name, Path(scratch)) if name in _DATABASES else folder / name, name
                    )
        draft.replace(archive)


def restore(archive: Path, folder: Path) -> membership.Membership:
    if present := [name for name in _CONTENTS[1:] if (folder / name).exists()]:
        raise UserError(
            f"{folder} holds {present[0]} already; move that folder away, or restore into another --dir"
        )
    with tempfile.TemporaryDirectory(dir=make_folder(folder), prefix=".restore.") as scratch:
        names = _unpack(archive, Path(scratch), folder)
        if membership.load(Path(scratch)) is None:
            raise UserError(f"{archive} holds no aggregator; use another backup")
        for name in names:
            make_folder((folder / name).parent)
            follow_folder_owner((Path(scratch) / name).replace(folder / name))
    return load_membership(folder)


def _contents(config: Path, folder: Path) -> list[str]:
    """With the files inside the folder that its config names, such as a tariff or a password."""
    home, named = folder.absolute(), list[Path]()
    # A config that is being edited must not cost the models their backup.
    with suppress(UserError):
        msgspec.to_builtins(convert(read_toml(config), Config, home), enc_hook=named.append)
    inside = [path.relative_to(home) for path in named if path.is_relative_to(home)]
    return [*sorted({str(path) for path in inside if ".." not in path.parts} - set(_CONTENTS)), *_CONTENTS]


def _snapshot(database: Path, scratch: Path) -> Path:
    copy = scratch / database.name
    with closing(sqlite3.connect(database, timeout=30)) as live, closing(sqlite3.connect(copy)) as still:
        live.backup(still)
    return copy


def _is_backup(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return _LABEL in archive.namelist()
    except zipfile.BadZipFile:
        return False


def _unpack(path: Path, scratch: Path, folder: Path) -> list[str]:
    """Only what a backup would hold is taken out, so an archive cannot write anywhere else."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise UserError(
                    f"{path} unpacks to more than the limit of {MAX_BYTES >> 30} GiB; is it a backup?"
                )
            with archive.open(_LABEL) as label:
                if (version := int(label.read(16))) > VERSION:
                    raise UserError(
                        f"{path} has format {version}, and this gridagent reads up to {VERSION}; upgrade it"
                    )
            if CONFIG in archive.namelist():
                archive.extract(CONFIG, scratch)
            wanted = (
                n for n in _contents(scratch / CONFIG, folder) if n == CONFIG or not (folder / n).exists()
            )
            names = [name for name in wanted if name in archive.namelist()]
            for name in names:
                (scratch / name).parent.mkdir(parents=True, exist_ok=True)
                (scratch / name).touch(SECRET)
                with archive.open(name) as source, (scratch / name).open("wb") as target:
                    shutil.copyfileobj(source, target)
            return names
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError):
        raise UserError(
            f"{path} is not a whole backup; give one made by `gridagent aggregator backup`"
        ) from None
