"""Absurd sizes are refused before any memory is spent on them."""

import io
import os
import re
import resource
import subprocess

import numpy as np
import pytest

CAP = 512 << 20


@pytest.fixture
def refusal(build, tmp_path):
    """Runs the command under a memory cap, and returns its message if it stayed far below that."""
    program = build / "bench" / "tilekey"
    if b"__asan_init" in program.read_bytes():
        pytest.skip("the address sanitizer cannot start under a cap")

    def run(arguments, piped=b""):
        with subprocess.Popen(
            [program, *arguments.split()],
            cwd=tmp_path,
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP)),
        ) as process:
            process.stdin.write(piped)
            process.stdin.close()
            message = process.stderr.read().decode()
            _, status, usage = os.wait4(process.pid, 0)
        assert os.waitstatus_to_exitcode(status) in (1, 2), message
        assert usage.ru_minflt < 10000
        assert not (tmp_path / "out").exists()
        return message

    return run


def header(*shape):
    file = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, fields)
    return file.getvalue()


@pytest.mark.parametrize(
    ("shape", "in_a_file", "in_a_pipe"),
    [
        ((10**4, 10**4), "truncated", "truncated"),
        ((10**4, 2 * 10**4), "truncated", "allocate|to spare"),
        ((10**7, 10**7), "truncated", "to spare"),
        ((2**40, 2**40), r"2\^63", r"2\^63"),
        ((0, 2**62), r"2\^56", r"2\^56"),
    ],
)
def test_a_header_that_claims_too_much(refusal, tmp_path, shape, in_a_file, in_a_pipe):
    (tmp_path / "x.npy").write_bytes(header(*shape))
    assert re.search(in_a_file, refusal("run swiglu_quant --x x.npy --out out"))
    assert re.search(
        in_a_pipe, refusal("run swiglu_quant --x /dev/stdin --out out", header(*shape))
    )


@pytest.mark.parametrize("verb", ["run {} --out out", "bench {}", "sweep {}"])
@pytest.mark.parametrize("length", [2**40, 2**55, 2**63 - 1, 10**30])
def test_a_shape_that_no_machine_holds(command, refusal, verb, length):
    for operator in command.json("info")["operators"]:
        usual = re.search(r"shape=\d+(\S*)", command("bench", operator, "--list"))
        message = refusal(f"{verb.format(operator)} --shape {length}{usual[1] if usual else ''}")
        assert re.search(r"to spare|2\^(56|31)|a shape is", message), operator


def test_an_endless_list_of_shapes(refusal):
    assert "not UTF-8 text" in refusal("bench addr --shapes /dev/zero")
    assert "not a .npy file" in refusal("run unique --input /dev/zero --out out")


@pytest.mark.parametrize("threads", ["0", "1025"])
def test_a_thread_count_out_of_range_in_the_environment(command, threads):
    env = {"TILEKEY_THREADS": threads, "TILEKEY_ISA": ""}
    assert "from 1 to 1024" in command("explain", "addr", "--shape", "4x4", env=env, status=1)
