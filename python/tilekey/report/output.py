"""Writing a report: as one HTML page, as pictures, or as CSV. Text from a file stays text."""

import base64
import csv
import io
import re
from collections.abc import Iterable
from dataclasses import astuple, fields
from html import escape
from pathlib import Path

from matplotlib.figure import Figure

from tilekey.report.contents import Heading, Part, Table
from tilekey.report.results import Candidate, Results

_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>tilekey report</title>
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px system-ui, sans-serif; max-width: 52em; margin: 2em auto; padding: 0 1em }
img { width: 100%; margin: 1em 0 } table { border-collapse: collapse; width: 100% }
th, td { text-align: left; padding: .2em .6em; border-bottom: 1px solid #ddd }
</style>
<h1>tilekey report</h1>"""


def _title(figure: Figure) -> str:
    return figure.texts[0].get_text() if figure.texts else figure.axes[0].get_title()


def _html(part: Part) -> str:
    if isinstance(part, Heading):
        return f"<h2>{escape(part.text)}</h2>"
    if isinstance(part, Table):
        lines = ["".join(f"<th>{escape(cell)}" for cell in part.heading)]
        lines += ["".join(f"<td>{escape(cell)}" for cell in row) for row in part.rows]
        return "<table>" + "".join(f"<tr>{line}" for line in lines) + "</table>"
    if isinstance(part, Figure):
        svg = io.BytesIO()
        part.savefig(svg, format="svg", metadata={"Date": None})
        source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
        return f'<img alt="{escape(_title(part))}" src="{source}">'
    return f"<p>{escape(part)}"


def page(parts: Iterable[Part], path: Path) -> None:
    path.write_text("\n".join([_HEAD, *map(_html, parts), ""]), encoding="utf-8")


def pictures(parts: Iterable[Part], folder: Path, suffix: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, figure in enumerate((p for p in parts if isinstance(p, Figure)), start=1):
        name = "-".join(re.findall("[a-z0-9]+", _title(figure).lower()))[:60]
        figure.savefig(folder / f"{number:02}-{name}.{suffix}", dpi=120)


def _cell(value: object) -> object:
    """A spreadsheet would take some text for a formula."""
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[-=+@]", value) else value


def table(files: list[Results], path: Path) -> None:
    """A row for each candidate of each case."""
    with path.open("w", encoding="utf-8-sig", newline="") as out:
        writer = csv.writer(out)
        writer.writerow(["file", "cpu", "group", "shape", *(f.name for f in fields(Candidate))])
        for file in files:
            for case in file.cases:
                about = str(file.path), case.machine.name, case.group, case.label
                writer.writerows(map(_cell, about + astuple(c)) for c in case.candidates)
