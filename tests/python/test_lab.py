"""tilekey.lab and python -m tilekey: whole programs, modelled, timed and tuned."""

import bisect
import json
import subprocess
import sys

import numpy as np
import pytest

import tilekey as tk
from gguf_models import ARCHITECTURES, some_tokens, write
from tilekey import lab
from tilekey.models import load_decoder
from traces import tracks

CORES = min(2, tk.default_threads())
HOSTILE = '"},\\ =<b>é\x1b'


@pytest.fixture
def layers(rng):
    """Three layers of a norm and a product."""
    x, gains = rng.standard_normal((1, 512), np.float32), np.ones(512, np.float32)
    w = [tk.pack_weights(rng.standard_normal((2048, 512), np.float32)) for _ in range(3)]
    with tk.record() as calls:
        for weights in w:
            x = tk.matmul(tk.rms_norm_quant(x[:, :512], gains, dtype="f32")[0], weights)
    return lab.Step(calls, names=[(weights.data, HOSTILE) for weights in w]), x


@pytest.fixture
def model_command(tmp_path):
    def run(*arguments, status=0):
        program = [sys.executable, "-m", "tilekey", *map(str, arguments)]
        done = subprocess.run(program, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done.stderr if status else done.stdout

    return run


def test_a_bench_sums_like_steps_and_traces_each_piece_within_its_phase(layers, tmp_path):
    step, y = layers
    expected, y[...] = y.copy(), 0
    study = lab.bench(step, CORES, seconds=0, trace=tmp_path / "trace.json")
    assert np.array_equal(y, expected)
    (product,) = [s for s in study.measured[0].steps if s["operator"] == "matmul"]
    name = "matmul " + HOSTILE.replace("\x1b", "?")
    assert (product["step"], product["shape"], product["calls"]) == (name, "1x2048x512 f32", 3)
    assert min(product[k] for k in ("seconds", "memory_seconds", "arithmetic_seconds")) > 0
    assert name in str(study)

    found = tracks(tmp_path / "trace.json")
    assert list(found) == ["phases", *(f"worker {i}" for i in range(CORES))]
    phases = found.pop("phases")
    pieces = [piece for track in found.values() for piece in track]
    assert {p["args"]["call"] for p in pieces if p["name"] == name} == {1, 3, 5}
    for piece in pieces:
        phase = phases[bisect.bisect(phases, piece["ts"], key=lambda p: p["ts"]) - 1]
        assert piece["args"]["phase"] == phase["args"]["phase"]
        assert piece["ts"] + piece["dur"] <= phase["ts"] + phase["dur"] + 1e-4


def test_a_run_that_fails_is_an_error(tmp_path):
    rows = np.array([0])
    with tk.record() as calls:
        tk.unpack_weights(tk.PackedWeights(np.zeros(2048, np.uint8), "f32", 1, 32), rows)
    rows[0] = 1
    for study in (lab.bench, lambda calls: lab.tune(calls, tmp_path / "tuning")):
        with pytest.raises(IndexError, match=r"rows\[0\] is 1"):
            study(calls)


def test_the_model_names_what_stops_the_scaling():
    step = lab.record_step("8b", "q4_K", runnable=False)
    one_socket = lab.explain(step, [32, 64], bandwidth=200)
    stop = one_socket.stop()
    assert (stop.cause, stop.step) == ("memory", "matmul gate_and_up 1x28672x4096 q4_K")
    bytes_read = 4.66e9 + 32 * 2 * 8 * 128 * 2 * 4096  # all but the embedding, and the cache
    assert 0.8 < bytes_read / 200e9 / one_socket.modelled[1].seconds < 1
    assert lab.explain(step, [32, 64], bandwidth=200, socket_cores=32).stop() is None
    assert lab.explain(step, [512, 1024], bandwidth=1e4).stop().cause == "waiting"
    with pytest.raises(ValueError, match="can only be explained"):
        lab.bench(step)


def test_a_shape_is_explained_without_its_weights_in_memory(interpreter):
    program = """
        from tilekey import lab
        step = lab.record_step("70b", "f16", context=131072, sequences=64, runnable=False)
        lab.explain(step, [1, 256])
        print(*[line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line])
    """
    assert int(*interpreter(program)) < 1e6  # kB


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_file_s_header_gives_the_steps_that_its_weights_do(architecture, tmp_path):
    path = write(tmp_path / "a.gguf", architecture)
    sizes = {"context": 100, "sequences": 3, "tokens": 2}
    real, empty = (
        lab.record_step(path, "q4_0", "int8", **sizes, runnable=r) for r in (True, False)
    )
    assert real.recording.steps() == empty.recording.steps()
    assert real.recording.steps()[-1]["operator"] == "matmul"
    assert lab.bench(real, 1, seconds=0).measured[0].seconds > 0


def test_a_decoder_s_step_joins_an_open_recording(tmp_path):
    decoder, text = load_decoder(write(tmp_path / "a.gguf"), "q8_0"), some_tokens(5)
    expected = decoder.step(decoder.new_pool(1), text, [5], [5], [[0]])
    with tk.record(run=False) as calls:
        logits = decoder.step(decoder.new_pool(1), text, [5], [5], [[0]])
    calls.run()
    assert np.array_equal(logits, expected)


def test_tune_saves_only_what_it_keeps(model_command, tmp_path):
    arguments = write(tmp_path / "a.gguf"), "--context", 64, "--milliseconds", 0
    found = json.loads(model_command("tune", *arguments, "--json"))["results"]
    assert {"attention", "matmul qkv", "matmul head"} <= {f["step"] for f in found}
    assert all(f["step_ratio"] < 1 for f in found if f["kept"])
    lines = (tmp_path / "tilekey.tuning").read_text().splitlines()
    assert sum(" 0x" in line for line in lines) == sum(f["kept"] for f in found)
    assert "whole step" in model_command("tune", *arguments)


@pytest.mark.parametrize("model_type", ["qwen3_moe", "gpt_oss", "qwen3_5_text", "gemma4_text"])
def test_a_configuration_gets_made_up_weights(model_type, tmp_path):
    config = {"model_type": model_type, "vocab_size": 96, "hidden_size": 64, "head_dim": 32}
    config |= {"num_hidden_layers": 4, "num_attention_heads": 2, "num_key_value_heads": 1}
    config |= {"intermediate_size": 64, "pad_token_id": 0}
    if model_type == "qwen3_moe":
        config |= {"moe_intermediate_size": 32}
    if model_type == "gpt_oss":
        config |= {"num_local_experts": 4, "quantization_config": {"quant_method": "mxfp4"}}
    if model_type == "gemma4_text":
        config |= {"vocab_size_per_layer_input": 96}
    (tmp_path / "config.json").write_text(json.dumps(config), encoding="utf-8-sig")
    step = lab.record_step(tmp_path / "config.json", context=70)
    assert all(data.any() for data, _ in step.names)
    assert lab.bench(step, 1, seconds=0).measured[0].seconds > 0
    assert len(lab.record_step(tmp_path, context=70, runnable=False).recording) == len(
        step.recording
    )


def test_the_command_measures_the_curve_beside_the_model(model_command, tmp_path):
    arguments = write(tmp_path / "a.gguf"), "--context", 64, "--milliseconds", 0, "--json"
    study = json.loads(model_command("bench", *arguments, "--cores", f"1..{CORES}"))
    for kind in ("modelled", "measured"):
        assert [p["cores"] for p in study[kind]] == list(range(1, CORES + 1))
    study = json.loads(model_command("explain", "135m", "--cores", "3..20,2", "--json"))
    assert [p["cores"] for p in study["modelled"]] == [2, 3, 6, 12, 20]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("explain 8b --cores 0", 2, "from 1 to 1024"),
        ("explain 8b --cores 8..4", 2, "from 8 to 1024"),
        ("bench 8b --cores 1024", 1, "can be timed here"),
        ("explain 135m --bandwidth nan", 1, "bandwidth is nan"),
        ("explain 135m --sequences 300 --tokens 2", 1, "from 1 to 256"),
        ("explain 135m --weights q3", 1, "must be one of"),
        ("explain ./none.gguf", 1, "none.gguf"),
        ("bench 70b --weights f32 --context 4000000 --sequences 512", 1, "the machine has"),
    ],
)
def test_a_mistake_gets_its_cause(model_command, arguments, status, words):
    assert words in model_command(*arguments.split(), status=status)
