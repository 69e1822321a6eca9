"""sweep, tune and the report. Nothing here depends on which candidate is the fastest."""

import csv
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

QUICK = ("--milliseconds", 1, "--threads", 2)
SWEEP = ("sweep", "swiglu_quant", *QUICK)
EXPLAIN = ("explain", "swiglu_quant", "--shape", "3x1000", "--threads", 2)
SHAPES = {"quant_update_scatter": "4x4x70", "unique": "900", "matrix_diag": "9x3"}
SHAPES |= {"matmul": "9x256x64", "pack_weights": "256x64", "unpack_weights": "256x64"}
SHAPES |= {"attention": "2x4x2x16x300x2", "rope": "9x2x16"}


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


@pytest.fixture
def tuning(command):
    """Version 1 of the format, written out here so that it stays readable."""
    machine = command.json("info")["machine"]
    entry = f"swiglu_quant 0x5000ce 4x1024 {machine['isas'][0]} 2 columns 2 4096"
    return f"tilekey tuning 1\ncpu {machine['cpu']}\n{entry}\nend\n"


def with_file(tmp_path, text):
    (tmp_path / "t").write_bytes(text if isinstance(text, bytes) else text.encode())
    return {"TILEKEY_TUNING": "t"}


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.upper().replace("\n", "\r\n\r\n"),
        lambda text: text.replace(" ", ";").replace("\n", ";\r").rstrip(),
    ],
)
def test_a_tuning_file_decides_for_its_class_alone(command, tmp_path, tuning, resave):
    env = with_file(tmp_path, resave(tuning))
    plan = command.json(*EXPLAIN, env=env)
    assert (plan["tuned"], plan["split"], plan["blocks"]) == (True, "columns", 2)
    assert "comes from the tuning file" in command(*EXPLAIN, env=env)
    for other in (["--shape", "5x1000"], ["--threads", 1], ["--dtype", "f16"], ["--split", "rows"]):
        assert not command.json(*EXPLAIN, *other, env=env)["tuned"]


def test_an_entry_for_a_base_target_holds_on_the_one_over_it(command, tmp_path, tuning):
    best = command.json("info")["machine"]["isas"][0]
    bases = {"avx512_vnni": "avx512", "avx_vnni": "avx2", "neon_dotprod": "neon"}
    if best not in bases:
        pytest.skip("this CPU has no dot product of bytes")
    env = with_file(tmp_path, tuning.replace(best, bases[best]))
    plan = command.json(*EXPLAIN, env=env)
    assert (plan["tuned"], plan["isa"]) == (True, best)


def test_matmul_is_tuned_by_its_three_lengths(command, tmp_path):
    command("tune", "matmul", "--shape", "3x100x512", *QUICK, "--out", "t")
    assert " 4x128x512 " in (tmp_path / "t").read_text()
    for shape, tuned in [("4x120x512", True), ("4x120x1024", False)]:
        explain = "explain", "matmul", "--shape", shape, "--threads", 2
        assert command.json(*explain, env={"TILEKEY_TUNING": "t"})["tuned"] == tuned


def test_tuning_changes_no_result(command, tmp_path, tuning):
    run = ("run", *EXPLAIN[1:], "--out")
    assert "split rows" in command(*run, "a")
    assert "split columns" in command(*run, "b", env=with_file(tmp_path, tuning))
    np.testing.assert_array_equal(np.load(tmp_path / "a/y.npy"), np.load(tmp_path / "b/y.npy"))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("cpu ", "cpu Z80 ", "line 2: the file is for another CPU"),
        ("tuning 1", "tuning 3", "line 1"),
        ("end\n", "", "cut short"),
        ("end\n", "addr 0x1\nend\n", "line 4: an entry has 8 fields"),
        ("end\n", "end\nend\n", "line 5: nothing may follow"),
        ("columns", "spiral", 'line 3: swiglu_quant has no split "spiral"'),
        ("4x1024", "3x1024", "powers of two"),
        ("columns 2", "columns 0", 'blocks is "0"'),
        ("0x5000ce", "0xzz", "not a key"),
        ("\n", "\0", "not UTF-8"),
    ],
)
def test_a_damaged_file_is_reported_and_changes_nothing(
    command, build, tmp_path, tuning, old, new, cause
):
    env = with_file(tmp_path, tuning.replace(old, new))
    arguments = [build / "bench" / "tilekey", *map(str, EXPLAIN), "--json"]
    done = subprocess.run(
        arguments, cwd=tmp_path, env=env, capture_output=True, text=True, check=True
    )
    assert cause in done.stderr
    assert not json.loads(done.stdout)["tuned"]
    assert cause in command("tune", *EXPLAIN[1:], "--out", "t", status=1)
    assert (tmp_path / "t").read_bytes() == tuning.replace(old, new).encode()


def test_python_warns_of_a_damaged_file(tmp_path):
    env = os.environ | with_file(tmp_path, "nonsense")
    program = [sys.executable, "-c", "import tilekey"]
    done = subprocess.run(
        program, cwd=tmp_path, env=env, capture_output=True, text=True, check=True
    )
    assert "going on without TILEKEY_TUNING: t: line 1" in done.stderr


def test_tune_adds_to_a_file_and_the_planner_follows_it(command, tmp_path, tuning):
    env = with_file(tmp_path, tuning)
    for _ in range(2):
        (kept,) = command.json("tune", "addr", "--shape", "300x5", *QUICK, "--out", "t")["results"]
    plan = command.json("explain", "addr", "--shape", "400x7", "--threads", 2, env=env)
    assert (plan["tuned"], plan["split"]) == (True, kept["split"])
    assert command.json(*EXPLAIN, env=env)["tuned"]
    assert (tmp_path / "t").read_text().count("\naddr ") == 1
    assert os.listdir(tmp_path) == ["t"]


def report(tmp_path, *files):
    program = [sys.executable, "-m", "tilekey.report", *files, "--out", "page.html"]
    done = subprocess.run(program, cwd=tmp_path, capture_output=True, text=True, check=False)
    return done.stderr if done.returncode else (tmp_path / "page.html").read_text()


def test_the_report_draws_compares_and_keeps_text_as_text(command, tmp_path):
    results = command.json(*SWEEP, "--rows", "2..4", "--columns", "128..256")
    results["machine"]["cpu"] = results["results"][0]["case"] = r"<script>$\oops$</script>"
    (tmp_path / "a.json").write_text(json.dumps(results))
    for candidate in results["results"][1]["candidates"]:
        candidate.update(seconds=10, low=9, high=11)
    (tmp_path / "b.json").write_text(json.dumps(results))

    page = report(tmp_path, "a.json")
    assert page.count('src="data:image/svg+xml') == 4
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert report(tmp_path, "a.json", "b.json").count("<td>slower") == 1

    bench = command("bench", "addr", "--shape", "9x9", *QUICK, "--json")
    (tmp_path / "c.json").write_text(bench)
    assert "<td>tie" in report(tmp_path, "c.json", "c.json")
    (tmp_path / "c.json").write_text(bench[:200])
    assert "cannot read c.json" in report(tmp_path, "c.json")
    (tmp_path / "c.json").write_text(bench.replace('"format_version": 1', '"format_version": 2'))
    assert "format version 2" in report(tmp_path, "c.json")
