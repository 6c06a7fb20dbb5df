"""For every page: its Python runs, its commands and options exist, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys

import pytest
import typer

from gridagent.cli import app
from support.manual import DOCS, blocks

README = DOCS.parent / "README.md"
PAGES = [README, README.with_name("CHANGELOG.md"), *sorted(DOCS.glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def python_of(page):
    return [block for under in blocks(page, "python").values() for block in under]


@pytest.mark.parametrize("page", list(filter(python_of, PAGES)), ids=lambda page: page.name)
def test_its_python_runs(page, tmp_path):
    subprocess.run([sys.executable, "-c", "\n".join(python_of(page))], cwd=tmp_path, check=True)


def unknown_words(line):
    command, words = typer.main.get_command(app), shlex.split(line, comments=True)[1:]
    while words and hasattr(command, "commands") and not words[0].startswith("-"):
        if words[0] not in command.commands:
            return words[:1]
        command = command.get_command(None, words.pop(0))
    known = {"--help", *(name for p in command.params for name in (*p.opts, *p.secondary_opts))}
    return [word for word in words if word.startswith("--") and word.partition("=")[0] not in known]


@every_page
def test_its_commands_and_options_exist(page):
    text = page.read_text().replace("\\\n", "")
    lines = re.findall(r"(?:`|^ {4}|^\$ |sudo )(gridagent [^`|>\n]*)", text, re.M)
    lines += [
        line for under in blocks(page).values() for line in "".join(under).replace("\\\n", "").splitlines()
    ]
    wrong = {line: unknown_words(line) for line in lines if line.startswith("gridagent ")}
    assert {line: words for line, words in wrong.items() if words} == {}


def test_an_unknown_command_or_option_would_be_found():
    assert unknown_words("gridagent fleet ad x") == ["ad"]
    assert unknown_words("gridagent status --json --wach") == ["--wach"]


@every_page
def test_its_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_readme_lists_every_page():
    links = [f"({page.relative_to(README.parent)})" for page in PAGES[1:]]
    assert [link for link in links if link not in README.read_text()] == []
