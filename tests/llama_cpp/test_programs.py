"""llama.cpp's own programs, through the launcher."""

import json
import os
import pydoc_data.topics
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import gguf
import numpy as np
import pytest
from reports import nodes

from model import files
from model.host import BUILT, LAUNCHER
from model.server import serving
from traces import tracks

ACTIVE = r"tilekey: [\d.]+ is active, with \w+ kernels"


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text").write_text("\n".join(pydoc_data.topics.topics.values())[:9000])
    return tmp_path / "text"


def test_perplexity_is_within_half_a_percent(program, smollm2, text):
    def perplexity(**launcher):
        done = program("llama-perplexity", "-m", smollm2, "-f", text, "--chunks", 4, **launcher)
        return float(re.search(r"PPL = ([\d.]+)", done.stdout + done.stderr)[1]), done.stderr

    got, log = perplexity()
    assert len(re.findall(ACTIVE, log)) == 1
    assert nodes(log, "took")["MUL_MAT"] == 211
    assert got == pytest.approx(perplexity(launcher=None)[0], rel=0.005)


def test_a_profile_has_each_context_s_steps_and_trace(program, smollm2, tmp_path):
    path, options = tmp_path / "a %s.json", ("-p", 8, "-n", 40, "-r", 1, "-t", 2, "--no-warmup")
    log = program("llama-bench", "-m", smollm2, *options, TILEKEY_GGML_PROFILE=str(path)).stderr
    assert re.search(r"matmul ffn_down +8x576x1536 q4_", log)
    assert re.search(r"matmul attn_q +1x576x576 q4_0 +columns \d +1200 ", log)
    assert "40 graphs took" in log
    for trace in (path, tmp_path / f"{path.name}.2"):
        found = tracks(trace)
        assert max(map(len, found.values())) <= 8192
        assert "matmul ffn_down" in {p["name"] for p in found["worker 0"] + found["worker 1"]}

    nowhere = {"TILEKEY_GGML_PROFILE": str(tmp_path / "none" / "a.json")}
    log = program("llama-bench", "-m", smollm2, "-p", 0, "-n", 1, "-r", 1, **nowhere).stderr
    assert "cannot write the trace" in log


def test_the_importance_matrix_is_stock_s(program, smollm2, text, tmp_path):
    def sums(name, **launcher):
        options = "-f", text, "--chunks", 1, "-c", 128, "-o", tmp_path / name
        program("llama-imatrix", "-m", smollm2, *options, **launcher)
        tensors = gguf.GGUFReader(tmp_path / name).tensors
        return {t.name: t.data for t in tensors if t.name.endswith(".in_sum2")}

    got, expected = sums("ours.gguf"), sums("stock.gguf", launcher=None)
    assert got.keys() == expected.keys()
    assert len(got) == 210
    for name, values in expected.items():
        assert np.linalg.norm(got[name] - values) < 0.1 * np.linalg.norm(values), name


def test_the_benchmarks_and_the_chat_keep_standard_output_to_themselves(program, smollm2):
    bench = program("llama-bench", "-m", smollm2, "-p", 8, "-n", 2, "-r", 1, "-o", "json")
    batched = program(
        "llama-batched-bench", "-m", smollm2, "-npp", 8, "-ntg", 2, "-npl", 3, "-c", 1024
    )
    question = "What is the capital of France?"
    chat = program("llama-cli", "-m", smollm2, "-st", "-p", question, "--temp", 0, "-n", 12)
    assert len(json.loads(bench.stdout)) == 2
    assert "Paris" in chat.stdout
    for done in bench, batched, chat:
        assert "tilekey" not in done.stdout.replace(str(smollm2), "")
        assert len(re.findall(ACTIVE, done.stderr)) == 1
        assert nodes(done.stderr, "took")["FLASH_ATTN_EXT"] == 30


def requests():
    lines = list(pydoc_data.topics.topics.values())
    usual = {
        "n_predict": 12,
        "temperature": 0,
        "n_probs": 3,
        "cache_prompt": False,
        "ignore_eos": True,
    }
    return [usual | {"prompt": lines[i][: 90 + 70 * i]} for i in range(6)]


def test_a_server_answers_concurrent_clients_as_it_does_each_alone(smollm2, llama_bin):
    command = (
        LAUNCHER,
        llama_bin / "llama-server",
        "-m",
        smollm2,
        "-np",
        3,
        "--no-kv-unified",
        "-c",
        3072,
    )
    with serving(command) as server, ThreadPoolExecutor(4) as clients:
        alone = [server.complete(request) for request in requests()]
        together = list(clients.map(server.complete, requests()))
    assert re.search(ACTIVE, server.log)
    for one, other in zip(alone, together, strict=True):
        assert len(one["completion_probabilities"]) == 12
        assert one["completion_probabilities"] == other["completion_probabilities"]


def test_speculation_changes_no_token(smollm2, llama_bin):
    command = LAUNCHER, llama_bin / "llama-server", "-m", smollm2, "-np", 1, "-c", 1024
    draft = (
        "-md",
        files.gguf_file("135M", "Q8_0"),
        "--spec-type",
        "draft-simple",
        "--spec-draft-p-min",
        0,
    )
    request = requests()[1] | {"n_predict": 40, "n_probs": 0}
    with serving(command) as server:
        expected = server.complete(request)
    with serving((*command, *draft)) as server:
        got = server.complete(request)
    assert got["timings"]["draft_n_accepted"] > 10
    assert got["content"] == expected["content"]


# ---- Hosts and settings that are refused ----


@pytest.mark.parametrize(
    "lie",
    [
        'const char *ggml_version(void) { return "0.12.0"; }',
        'const char *ggml_op_name(int op) { return "OTHER"; }',
        "unsigned long ggml_tensor_overhead(void) { return 400; }",
    ],
)
def test_another_ggml_is_left_as_it_was(lie, program, tiny, tmp_path):
    compiler = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", tmp_path / "lie.so"]
    subprocess.run(compiler, input=lie, text=True, check=True)
    arguments = "-m", tiny("llama-dense"), "-p", 8, "-n", 0, "-r", 1
    done = program("llama-bench", *arguments, LD_PRELOAD=str(tmp_path / "lie.so"))
    assert "tilekey: not active: this plug-in was built from the source of ggml 1." in done.stderr
    assert "took" not in done.stderr
    assert "pp8" in done.stdout


def test_a_wrong_setting_is_named_and_stock_runs(program, tiny):
    done = program("llama-bench", "-m", tiny("llama-dense"), "-p", 8, "-n", 0, TILEKEY_ISA="mmx")
    assert re.search(r'tilekey: not active: .*TILEKEY_ISA is "mmx"', done.stderr)
    assert "pp8" in done.stdout


def test_it_runs_from_an_install(program, tiny, tmp_path):
    prefix = tmp_path / "with a space"
    install = ["meson", "install", "-C", BUILT.parents[1], "--no-rebuild", "--destdir", prefix]
    subprocess.run(install, check=True, capture_output=True)
    (tmp_path / "link").symlink_to(launcher := next(prefix.rglob("tilekey-llama")))
    arguments = "-m", tiny("llama-dense"), "-npp", 8, "-ntg", 1, "-npl", 1
    done = program("llama-batched-bench", *arguments, launcher=tmp_path / "link")
    assert nodes(done.stderr, "took")["FLASH_ATTN_EXT"] == 2

    script = "from tilekey.llama_cpp import activate; activate()"
    python = [sys.executable, "-c", script]
    path = f"{launcher.parent}:{os.environ['PATH']}"
    found = subprocess.run(python, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    missing = subprocess.run(python, env=os.environ | {"PATH": ""}, capture_output=True, text=True)
    assert re.search(ACTIVE, found.stderr)
    assert found.returncode == 0
    assert "installed without its plug-in" in missing.stderr
