"""The subcommands, their help and their messages."""

import shlex

import numpy as np
import pytest

EXPLAIN = ("explain", "swiglu_quant", "--shape", "4x64")


@pytest.mark.parametrize("name", ["info", "explain", "run", "bench", "sweep", "tune"])
def test_the_example_in_each_help_runs(command, tmp_path, name):
    np.save(tmp_path / "x.npy", np.zeros((2, 8), np.uint16))
    example = command(name, "--help").split("example: tilekey ")[1]
    assert command(*shlex.split(example))
    assert name in command("--help")


def test_info_lists_targets_keys_and_splits(command):
    info = command.json("info")
    assert info["machine"]["isas"][-1] == "portable"
    operator = info["operators"]["swiglu_quant"]
    assert list(operator["splits"]) == ["rows", "columns"]
    assert operator["key_fields"]["base"]["values"]["bf16 dynamic"] == 206
    assert "206 bf16 dynamic" in command("info")


def test_explain_plans_for_another_machine(command):
    arguments = ("explain", "swiglu_quant", "--shape", "2x1000000", "--cores", 64, "--l2", "2M")
    plan = command.json(*arguments)
    assert (plan["split"], plan["blocks"], plan["phases"]) == ("columns", 64, 2)
    assert plan["shares"][-1]["end"] * 64 == plan["tiling"]["columns"]
    assert plan["why"] in command(*arguments)


def test_explain_needs_no_memory_and_run_refuses_what_it_cannot_have(command):
    shape = ("swiglu_quant", "--shape", "100000000x100000")
    assert command.json("explain", *shape)["bytes_read"] == 4 * 10**13
    assert "but the machine has" in command("run", *shape, "--out", "out", status=1)


def test_every_standard_case_can_be_planned(command):
    for operator in command.json("info")["operators"]:
        assert "--shape is" in command("bench", operator, "--help")
        for line in command("bench", operator, "--list").splitlines():
            settings = [f"--{setting}" for setting in line.split(": ")[1].split()]
            assert command.json("explain", operator, *settings)["operator"] == operator


def test_bench_reports_a_case_beside_its_limit(command):
    arguments = ("bench", "swiglu_quant", "--case", "odd", "--dtype", "f16", "--milliseconds", 1)
    report = command.json(*arguments)
    assert report["format_version"] == 1
    (result,) = report["results"]
    assert (result["base_key"], result["bytes_read"]) == (106, 37 * 2002 * 2)
    ratio = result["limit_seconds"] / result["seconds"]
    assert result["share_of_limit"] == pytest.approx(ratio, rel=1e-4)
    assert "GB/s" in command(*arguments)


def test_the_environment_sets_defaults_and_options_override_it(command):
    env = {"TILEKEY_ISA": "portable", "TILEKEY_THREADS": "3"}
    plan = command.json(*EXPLAIN, env=env)
    assert (plan["isa"], plan["machine"]["threads"]) == ("portable", 3)
    env = {"TILEKEY_ISA": "vax", "TILEKEY_THREADS": "many"}
    assert 'TILEKEY_ISA is "vax"' in command(*EXPLAIN, env=env, status=1)
    assert 'THREADS is "many"' in command(*EXPLAIN, "--isa", "portable", env=env, status=1)
    assert command(*EXPLAIN, "--isa", "portable", "--threads", 1, env=env)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "usage"),
        ("fly", 'no command "fly"'),
        ("explain", "needs an operator"),
        ("explain gemm", 'no operator "gemm"'),
        ("explain swiglu_quant", "needs --x"),
        ("explain swiglu_quant --shape", "needs a value"),
        ("explain swiglu_quant --shape 4x-1", "a shape is"),
        ("explain swiglu_quant --shape 4", "ROWSxN"),
        ("explain swiglu_quant --shape 4x4 --colour red", "--colour is not an option"),
        ("explain swiglu_quant --shape 4x4 --threads 0", "from 1 to 1024"),
        ("explain swiglu_quant --shape 4x4 --l2 big", "must be a size"),
        ("explain swiglu_quant --shape 4x4 --dtype f8", "the dtypes are"),
        ("explain swiglu_quant --shape 4x4 --quant_mode fast", "dynamic|static"),
        ("explain swiglu_quant --shape 4x4 extra", "out of place"),
        ("run swiglu_quant --shape 4x4", "--out DIR"),
        ("run swiglu_quant --x f32:4x4:wavy --out out", 'no fill "wavy"'),
        ("bench --case none", 'no case "none"'),
    ],
)
def test_a_mistake_on_the_command_line_is_named(command, arguments, message):
    assert message in command(*arguments.split(), status=2)
