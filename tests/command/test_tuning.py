"""Tuning files, and the commands that write them: tune and calibrate."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

QUICK = ("--milliseconds", 1, "--threads", 2)
EXPLAIN = ("explain", "swiglu_quant", "--shape", "3x1000", "--threads", 2)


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
    bases = {"avx512_vnni": "avx512", "avx_vnni": "avx2"}
    bases |= {"neon_i8mm": "neon_dotprod", "neon_dotprod": "neon"}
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


def test_calibrating_keeps_the_entries_of_a_version_1_file(command, tmp_path, tuning):
    env = with_file(tmp_path, tuning)
    costs = command.json("calibrate", "--seconds", 0, "--out", "t")["costs"]
    saved = (tmp_path / "t").read_text()
    assert saved.startswith("tilekey tuning 2\n")
    assert saved.count("\ncost ") == len(costs)
    assert all(cost > 0 for cost in costs.values())
    assert command.json(*EXPLAIN, env=env)["tuned"]


def test_the_planner_goes_by_a_files_costs(command, tmp_path, tuning):
    explain = "explain", "quantize", "--shape", "256x4096", "--threads", 2
    for launch, blocks in [(1, 2), (10**9, 1)]:
        text = tuning.replace("tuning 1", "tuning 2").replace("end", f"cost launch {launch}\nend")
        assert command.json(*explain, env=with_file(tmp_path, text))["blocks"] == blocks
