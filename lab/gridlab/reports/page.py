"""One HTML file with its figures inside. It loads nothing, runs nothing, and shows all text as text."""

import base64
import io
import math
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl
from matplotlib.figure import Figure

from gridagent.core.errors import UserError
from gridagent.core.host.files import write_atomic

# Okabe and Ito's colours, which stay apart for colour-blind readers.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY = COLOURS = (
    "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#666666",
)  # fmt: skip

_STYLE: dict[Any, Any] = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "date.converter": "concise",
    "font.size": 9,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "lines.linewidth": 1.1,
    "text.parse_math": False,  # a channel may be called "$/kWh"
}


class Report:
    """Add blocks in reading order, then `write`."""

    def __init__(self, title: str, lead: str = "") -> None:
        self._title, self._lead = title, lead
        self._blocks: list[dict[str, Any]] = []

    def section(self, heading: str) -> None:
        self._blocks.append({"kind": "section", "text": heading})

    def text(self, paragraph: str) -> None:
        self._blocks.append({"kind": "text", "text": paragraph})

    def facts(self, facts: Mapping[str, object]) -> None:
        """A row of headline figures."""
        self._blocks.append({"kind": "facts", "facts": {name: _show(value) for name, value in facts.items()}})

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]], caption: str = "") -> None:
        cells = list(rows)
        numeric = [any(_is_number(row[column]) for row in cells) for column in range(len(header))]
        shown = [[_show(value) for value in row] for row in cells]
        self._blocks.append(
            {"kind": "table", "header": header, "rows": shown, "numeric": numeric, "text": caption}
        )

    @contextmanager
    def figure(self, caption: str, height: float = 3.0, width: float = 9.5) -> Iterator[Figure]:
        """Yields a matplotlib figure in the report's style, to draw on. Sizes are in inches."""
        with mpl.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            figure = Figure(figsize=(width, height), layout="constrained")
            yield figure
            image = io.BytesIO()
            figure.savefig(image, format="png", dpi=150, metadata={"Software": None})
        png = base64.b64encode(image.getvalue()).decode()
        self._blocks.append({"kind": "figure", "png": png, "width": round(width * 100), "text": caption})

    def html(self) -> str:
        loader = jinja2.PackageLoader("gridlab.reports", ".")
        page = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True).get_template("page.html")
        return page.render(title=self._title, lead=self._lead, blocks=self._blocks)

    def write(self, path: Path) -> None:
        try:
            write_atomic(path, self.html().encode(errors="replace"), 0o644)
        except OSError as error:
            raise UserError(f"cannot write {path}: {error.strerror}; choose another path") from error


def _is_number(value: object) -> bool:
    return isinstance(value, Real) or bool(re.fullmatch(r"[-+]?[0-9][0-9.,]*%?", str(value)))


def _show(value: object) -> str:
    if isinstance(value, Integral) and not isinstance(value, bool):
        return f"{int(value):,}"
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if math.isnan(number):
            return "-"
        return f"{number:,.0f}" if 1e3 <= abs(number) < 1e15 else f"{number:#.3g}".removesuffix(".")
    return "-" if value is None else str(value)
