"""Slips on the command line, and files in states that are easy to leave them in."""

import json
import resource
import subprocess
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

TUNE = ("tune", "quantize", "--milliseconds", 1, "--threads", 1, "--split", "rows", "--out")


@pytest.fixture
def raw(build, tmp_path):
    def run(*arguments):
        program = [build / "bench" / "tilekey", *arguments]
        return subprocess.run(program, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("explain quantize --shape 32x14,336", 2, "separators are mixed"),
        ("run unique --input int32:100 --out --counts", 2, "--out needs a value"),
        ("explain quantize --x fp32:4x64", 2, "the dtypes are: f32"),
        ("explain quantize --x m.safetensors", 1, "a safetensors file"),
        ("sweep addr --shapes s.csv", 2, "s.csv: line 3"),
        ("tune quantize --shape 1x8 --out /dev/null", 1, "not a regular file"),
    ],
)
def test_a_slip_gets_its_cause(command, tmp_path, line, status, cause):
    (tmp_path / "m.safetensors").write_bytes(b"\2\0\0\0\0\0\0\0{}")
    (tmp_path / "s.csv").write_text("m,n\n4,8\n4,8,2\n")
    assert cause in command(*line.split(), status=status)


def test_ordinary_spellings_are_taken(command):
    assert (
        command.json("explain", "addr", "--shape", "4x8", "--isa", "PORTABLE")["isa"] == "portable"
    )
    results = command.json("bench", "addr", "--shape", "1x8", "--rows", "1-4", "--milliseconds", 1)
    assert [r["shape"][0] for r in results["results"]] == [1, 2, 4]
    q = np.array([1.5, -3], ml_dtypes.float8_e5m2)
    assert command.run("dequantize", q=q, scales=np.float32([2]))["out"].tolist() == [3, -6]


def test_blocks_that_are_asked_for_come_from_a_split_that_has_them(command):
    line = "explain quantize --shape 8x64 --threads 2 --blocks 4"
    assert command.json(*line.split())["blocks"] == 4


def test_a_failure_leaves_whole_json(raw, tmp_path):
    (tmp_path / "s.csv").write_text("4,8\n10000000,10000000\n")
    done = raw("sweep", "addr", "--shapes", "s.csv", "--milliseconds", "1", "--json")
    assert (done.returncode, len(json.loads(done.stdout)["results"])) == (1, 1)


def test_a_heading_with_a_number_is_not_dropped_in_silence(raw, tmp_path):
    (tmp_path / "s.csv").write_text("llama 4 1024\n4,8\n")
    assert "line 1" in raw("bench", "addr", "--shapes", "s.csv", "--milliseconds", "1").stderr


def test_a_stale_output_is_pointed_out(raw):
    line = ["run", "unique", "--input", "int32:9", "--out", "out"]
    assert not raw(*line, "--counts").stderr
    assert "counts.npy is from an earlier run" in raw(*line).stderr


def entries(path):
    return [line for line in path.read_text().splitlines() if line.startswith("quantize")]


def test_tunes_at_once_lose_no_entry(command, tmp_path):
    def tune(rows):
        command(*TUNE, "t", "--shape", f"{rows}x1", "--columns", "1..256")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(tune, [1, 2, 4, 8]))
    assert len(entries(tmp_path / "t")) == 4 * 9


def test_tune_keeps_a_file_s_link_mode_and_comments(command, tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    command(*TUNE, "link", "--shape", "1x8")
    real.write_text("# Ours\n" + real.read_text().replace("\nend", " # by hand\nend"))
    command(*TUNE, "link", "--shape", "1x8", "--rows", "1..2")
    assert (link.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o600)
    assert real.read_text().startswith("# Ours\n")
    assert [line.endswith("# by hand") for line in entries(real)] == [True, False]


def test_a_limit_on_file_size_leaves_nothing_behind(command, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (16, 16))

    assert "too large" in command(*TUNE, "t", "--shape", "1x8", status=1, preexec_fn=limit)
    assert not list(tmp_path.iterdir())
