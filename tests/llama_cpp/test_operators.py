"""Single nodes, against ggml's reference."""

import re
import subprocess

from model.host import PLUGIN


def test_graphs_that_no_model_makes(compiled):
    done = subprocess.run([compiled("graphs", "-lcmocka"), PLUGIN], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_backend_ops(program, compiled):
    taken = {"MUL_MAT", "MUL_MAT_ID", "GET_ROWS", "FLASH_ATTN_EXT", "ROPE", "NORM", "RMS_NORM"}
    taken |= {"SWIGLU", "SWIGLU_OAI", "GEGLU", "GEGLU_ERF", "GELU", "GELU_ERF", "SILU", "RELU"}
    fused = "RMS_NORM_MUL_ADD", "ADD_RMS_NORM", "NORM_MUL_ADD"
    done = program(
        "test-backend-ops",
        *("-b", "CPU", "-o", ",".join([*taken, *fused])),
        LD_PRELOAD=str(compiled("pack_for_test", "-shared", "-fPIC")),
    )
    passed, cases = map(int, re.search(r"(\d+)/(\d+) tests passed", done.stdout).groups())
    assert passed == cases > 2500
    assert set(re.findall(r"took \d+ (\w+)", done.stderr)) >= taken
