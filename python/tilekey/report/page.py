"""One self-contained HTML page. All text from a result file is escaped, and pictures are inert."""

import base64
import io
from collections.abc import Iterator
from html import escape

from matplotlib.figure import Figure

from tilekey.report import figures
from tilekey.report.results import Case, Results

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


def _picture(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    source = base64.b64encode(svg.getvalue()).decode()
    return (
        f'<img alt="{escape(figure.axes[0].get_title())}" src="data:image/svg+xml;base64,{source}">'
    )


def _table(heading: list[str], rows: list[list[str]]) -> str:
    lines = ["".join(f"<th>{escape(cell)}" for cell in heading)]
    lines += ["".join(f"<td>{escape(cell)}" for cell in row) for row in rows]
    return "<table>" + "".join(f"<tr>{line}" for line in lines) + "</table>"


def _micros(seconds: float) -> str:
    return f"{seconds * 1e6:,.2f} µs"


def _ranking(case: Case) -> list[str]:
    best, usual = case.candidates[0], case.default
    behind = "tie" if usual.tied else f"+{usual.seconds / best.seconds - 1:.0%}"
    described = [f"{c.split} on {c.threads}: {_micros(c.seconds)}" for c in (best, usual)]
    return [case.label, *described, "best" if usual is best else behind]


def _group(cases: list[Case], caches: list[int], before: Results | None) -> Iterator[str]:
    yield f"<h2>{escape(cases[0].group)}</h2>"
    earlier = {(case.group, case.label): case for case in before.cases} if before else {}
    pairs = [(earlier[key], case) for case in cases if (key := (case.group, case.label)) in earlier]
    if pairs:
        yield _picture(figures.changes(pairs))
        rows = [
            [b.label, _micros(a.default.seconds), _micros(b.default.seconds), figures.verdict(a, b)]
            for a, b in pairs
        ]
        yield _table(["shape", "before", "after", "verdict"], rows)
    if before and len(pairs) < len(cases):
        yield f"<p>{len(cases) - len(pairs)} of these cases are not in the earlier file."
    drawn = [
        figures.winners(cases),
        figures.time_against_size(cases, caches),
        figures.thread_scaling(cases),
        figures.timeline(cases),
    ]
    yield from (_picture(figure) for figure in drawn if figure)
    heading = ["shape", "fastest split and threads", "default", "against the fastest"]
    yield _table(heading, list(map(_ranking, cases)))


def render(results: Results, before: Results | None = None) -> str:
    """Return the page for some results, and what changed since `before`."""
    parts = [_HEAD, f"<p>{escape(results.machine)}. Every time here is measured."]
    if before:
        parts.append(f"<p>Compared with {escape(before.machine)}.")
    for group in dict.fromkeys(case.group for case in results.cases):
        parts += _group([c for c in results.cases if c.group == group], results.caches, before)
    return "\n".join(parts) + "\n"
