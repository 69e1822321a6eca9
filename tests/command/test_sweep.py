"""sweep, and explain over ranges. Nothing here depends on which candidate is the fastest."""

import csv
import json
import os
import signal
import subprocess

import pytest

QUICK = ("--milliseconds", 1, "--threads", 2)
SWEEP = ("sweep", "swiglu_quant", *QUICK)
SHAPES = {"quant_update_scatter": "4x4x70", "unique": "900", "matrix_diag": "9x3"}
SHAPES |= {"matmul": "9x256x64", "pack_weights": "256x64", "unpack_weights": "256x64"}
SHAPES |= {"attention": "2x4x2x16x300x2", "rope": "9x2x16"}
SHAPES |= {"causal_conv": "9x200", "gated_delta": "9x4x32", "pool": "9x40x3"}


def test_every_split_that_applies_is_ranked_and_one_is_the_default(command):
    for operator in command.json("info")["operators"]:
        shape = (operator, "--shape", SHAPES.get(operator, "9x40"))
        applying = {
            c["split"] for c in command.json("explain", *shape)["candidates"] if c["applies"]
        }
        (result,) = command.json("sweep", *shape, *QUICK)["results"]
        ranked = result["candidates"]
        assert {c["split"] for c in ranked} == applying
        assert {c["threads"] for c in ranked} == {1, 2}
        assert sum(c["default"] for c in ranked) == 1
        assert [c["seconds"] for c in ranked] == sorted(c["seconds"] for c in ranked)
        for c in ranked:
            assert c["low"] <= c["seconds"] <= c["high"]
        assert len(result["timeline"]) == result["phases"] * result["blocks"]


def shapes_swept(command, *arguments):
    return [result["shape"] for result in command.json(*SWEEP, *arguments)["results"]]


def test_ranges_double_and_include_their_end(command):
    swept = shapes_swept(command, "--rows", "1..3", "--columns", "8..16")
    assert swept == [[rows, columns] for rows in (1, 2, 3) for columns in (8, 16)]
    assert "--rows" in command(*SWEEP, "--rows", "9..2", status=2)


def test_the_table_and_csv_mark_the_default(command):
    assert "the default" in command(*SWEEP, "--shape", "2x64")
    rows = list(csv.DictReader(command(*SWEEP, "--shape", "2x64", "--csv").splitlines()))
    assert {row["cpu"] for row in rows} == {command.json("info")["machine"]["cpu"]}
    assert [row["default"] for row in rows].count("1") == 1


@pytest.mark.parametrize(
    "contents",
    [
        "2,64\n3,8\n",
        "\ufeffROWS;N\r\n2;64\r\n\r\n3;8;\r\n;;\r\n",
        '"2","64"\r"3","8"',
        "# shapes\n 2X64 \n[3, 8] # the last\n",
        "rows\tn\n2\t64\n3\t8\n",
        "sep=;\nOur shapes;\n\nrows;n\n2;64\n3;8\n",
        ",rows,n\n0,2,64\n1,3,8\n",
        ",0,1\n0,2.0,64.0\n1,3.0,8.0\n",
        "\u884c,\u5217\n2\u00d764\n#4,4\n3 \u00d7 8\n",
    ],
)
def test_shape_lists_read_alike_however_they_were_saved(command, tmp_path, contents):
    (tmp_path / "shapes.csv").write_bytes(contents.encode())
    assert shapes_swept(command, "--shapes", "shapes.csv") == [[2, 64], [3, 8]]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"2,64\r\n\r\n3,8.5\r\n", 'line 3 is "3,8.5": each length must be a whole number'),
        (b"2,64\nrows,n\n", "line 2"),
        (b"2,,64\n", "line 1"),
        (b"llama,4,1024\n2,64\n", "line 1"),
        (b"#N/A,1024\n2,64\n", "line 1"),
        (b"2,64\n4,#REF!\n", "line 2"),
        (b"4;1.000\n", "whole number"),
        (b"2,64\n\n2,3,4,5,6,7,8,9,1\n", "line 3"),
        (b"4;1,536\n", "thousands mark"),
        (b'4,"1,024"\n', "thousands mark"),
        (b'4,"1,536"\n', "thousands mark"),
        ("2,64\n".encode("utf-16"), "not UTF-8"),
        (b"rows,n\n", "has no shapes"),
    ],
)
def test_a_bad_shape_list_gets_its_line_and_cause(command, tmp_path, contents, cause):
    (tmp_path / "shapes.csv").write_bytes(contents)
    assert cause in command(*SWEEP, "--shapes", "shapes.csv", status=1)


def test_an_interrupted_sweep_keeps_what_it_measured(build, tmp_path):
    (tmp_path / "shapes.csv").write_text("2,64\n" * 2000)
    arguments = [build / "bench" / "tilekey", *map(str, SWEEP), "--shapes", "shapes.csv", "--json"]
    with subprocess.Popen(arguments, cwd=tmp_path, stdout=subprocess.PIPE, bufsize=0) as sweep:
        start = sweep.stdout.read(1)
        sweep.send_signal(signal.SIGINT)
        report = json.loads(start + sweep.stdout.readall())
    assert (sweep.returncode, report["interrupted"]) == (130, True)
    assert 1 <= len(report["results"]) < 2000


def candidates(command, *arguments, **options):
    (result,) = command.json(*SWEEP, "--shape", "12x9000", *arguments, **options)["results"]
    return result["candidates"]


def test_the_user_chooses_the_axes(command):
    isa = command.json("info")["machine"]["isas"][0]
    axes = "--split", "columns", "--blocks", "2..4,7", "--isa", f"{isa},portable"
    tried = [c for c in candidates(command, *axes, "--schedule", "fixed") if not c["default"]]
    assert {(c["split"], c["schedule"]) for c in tried} == {("columns", "fixed")}
    assert {(c["blocks"], c["isa"]) for c in tried} >= {(n, "portable") for n in (2, 3, 4, 7)}
    assert "spiral" in command(*SWEEP, "--split", "rows,spiral", status=1)


def test_a_users_shares_are_ranked_beside_the_others(command):
    ranked = candidates(command, "--shares", "rows:0,1,5,12")
    assert [(c["bounds"], c["blocks"]) for c in ranked if "bounds" in c] == [([0, 1, 5, 12], 3)]


@pytest.mark.parametrize("bounds", ["1,12", "0,11", "0,13", "0,7,6,12"])
def test_shares_must_cover_each_unit_once(command, bounds):
    message = command(*SWEEP, "--shape", "12x9000", "--shares", f"rows:{bounds}", status=1)
    assert "bounds" in message


def test_results_keep_their_samples_and_circumstances(command):
    sweep = command.json(*SWEEP, "--shape", "2x64")
    (result,) = sweep["results"]
    assert sweep["date"].endswith("Z")
    assert result["load"] >= 0
    assert result["axes"] == ["rows", "columns"]
    for c in result["candidates"]:
        assert len(c["raw_seconds"]) == c["samples"]
        assert min(c["raw_seconds"]) <= c["seconds"] <= max(c["raw_seconds"])
        assert c["unsure"] or c["high"] <= 1.151 * c["low"]
        assert not c["tied_with_best"] or c["ratio_high"] - c["ratio_low"] <= 0.051


def test_more_threads_than_cores_get_a_warning(command):
    one_core = {"preexec_fn": lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])}
    (result,) = command.json(*SWEEP, "--shape", "2x64", **one_core)["results"]
    assert "2 threads share 1 core" in result["warnings"][0]


def test_explain_takes_ranges_and_stays_within_the_bandwidth(command):
    shapes = "--shape", "1024x14336", "--rows", "1024..2048", "--cold"
    found = command.json("explain", "quantize", *shapes, "--cores", "1..64", "--bandwidth", 100)
    assert len(found["results"]) == 2 * 7
    for plan in found["results"]:
        assert plan["bytes_read"] + plan["bytes_written"] <= 100e9 * plan["modelled_seconds"]
