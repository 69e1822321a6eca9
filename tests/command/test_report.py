"""python -m tilekey.report"""

import csv
import json
import subprocess
import sys

import pytest

from tilekey.report.results import Candidate, Case
from tilekey.report.splits import cells_of

QUICK = ("--milliseconds", 1, "--threads", 2)
HOSTILE = r"=<script>$\oops$</script>"


@pytest.fixture
def report(tmp_path):
    """The page for files that are given as their contents, or else the error."""

    def run(*files, options=()):
        names = [f"{i}.json" for i in range(len(files))]
        for name, file in zip(names, files, strict=True):
            (tmp_path / name).write_text(file if isinstance(file, str) else json.dumps(file))
        program = [sys.executable, "-m", "tilekey.report", *names, "--out", "page.html", *options]
        done = subprocess.run(program, cwd=tmp_path, capture_output=True, text=True, check=False)
        return done.stderr if done.returncode else (tmp_path / "page.html").read_text()

    return run


@pytest.fixture
def sweep(command):
    return command.json("sweep", "swiglu_quant", *QUICK, "--rows", "2..4", "--columns", "128..256")


def test_text_stays_text_in_every_output(report, sweep, tmp_path):
    sweep["machine"]["cpu"] = sweep["results"][0]["case"] = HOSTILE
    for case in sweep["results"]:
        case.update(axes=[HOSTILE] * 2, warnings=[HOSTILE])
    page = report(sweep, options=["--csv", "t.csv", "--png", "pictures", "--svg", "pictures"])
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    with (tmp_path / "t.csv").open(encoding="utf-8-sig") as table:
        assert {row["cpu"] for row in csv.DictReader(table)} == {"'" + HOSTILE}
    for suffix in ("png", "svg"):
        assert len(list(tmp_path.glob(f"pictures/*.{suffix}"))) == page.count("<img") == 5


def test_any_number_of_files_are_compared(report, sweep):
    first = json.dumps(sweep)
    for candidate in sweep["results"][1]["candidates"]:
        candidate.update(seconds=10, low=9, high=11)
    page = report(first, first, sweep)
    assert (page.count("<td>slower"), page.count("<th>2.json")) == (1, 1)


def test_products_get_a_roofline_and_what_is_left_out_is_said(report, command):
    page = report(command.json("bench", "matmul", "--shape", "1x64x64", "--rows", "1..4", *QUICK))
    assert 'alt="Roofline"' in page
    many = command.json("bench", "addr", "--shape", "1x1", *QUICK)
    (case,) = many["results"]
    many["results"] = [case | {"shape": [2**i, 2**j]} for i in range(9) for j in range(9)]
    assert "leaves out 1 of the 9 families" in report(many)


def test_files_of_the_first_release_are_read(report, sweep):
    later = {"axes", "load", "memory_seconds", "warnings", "modelled_scaling"}
    later |= {"date", "modelled_seconds", "unsure", "ratio", "raw_seconds"}
    first = json.loads(
        json.dumps(sweep), object_hook=lambda o: {k: v for k, v in o.items() if k not in later}
    )
    assert report(first).count("<img") == 5


def test_a_bad_file_gets_its_cause(report, sweep):
    assert "cannot read 0.json: it is not JSON" in report(json.dumps(sweep)[:200])
    assert "format version 2" in report(sweep | {"format_version": 2})
    assert "it has no 'operator'" in report(json.dumps(sweep).replace('"operator"', '"x"'))


def test_a_split_wins_only_where_the_others_are_surely_behind():
    def shown(*others):
        """Beside a split of 299 µs. Each has a median and an interval."""
        timed = enumerate([(299, 295, 303), *others])
        candidates = [Candidate(str(i), 1, *times, i == 0, i == 0) for i, times in timed]
        case = Case(None, "", "", (), (), 0, 0, 0, 0, candidates, [], {}, [])
        return [cells_of(case)[c.split].text for c in candidates]

    assert shown((300, 250, 350)) == ["tie", "tie"]
    assert shown((300, 299.9, 300.1), (900, 890, 910)) == ["tie", "tie", "3.0x"]
    assert shown((390, 280, 500)) == ["best?", "+30%?"]
    assert shown((329, 325, 333)) == ["best", "+10%"]


def test_a_step_s_scaling_is_drawn_and_marked_as_modelled(report):
    program = [sys.executable, "-m", "tilekey", "explain", "135m", "--cores", "1..256", "--json"]
    study = json.loads(subprocess.check_output(program))
    study["title"] = HOSTILE
    for step in (step for profile in study["modelled"] for step in profile["steps"]):
        step["step"] += HOSTILE
    page = report(study)
    assert 'alt="Modelled, not measured"' in page
    assert "Scaling stops" in page
    assert "<script" not in page
    assert "and points measured" in report(study | {"measured": study["modelled"]})
    assert "a modelled profile for each" in report(study | {"modelled": []})
