"""What only a fresh interpreter can show."""

import os
import subprocess
import sys
import textwrap

import pytest


def run(program, **env):
    usual = {k: v for k, v in os.environ.items() if not k.startswith(("OMP_", "MKL_", "TILEKEY_"))}
    command = [sys.executable, "-c", textwrap.dedent(program)]
    done = subprocess.run(command, env=usual | env, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize("order", ["torch, tilekey", "tilekey, torch"])
def test_one_openmp_runtime_serves_both_libraries(order):
    program = f"""
        import os, threading
        import {order}
        tilekey.unique(torch.arange(1 << 20))
        used = {{min(os.sched_getaffinity(int(t))) for t in os.listdir("/proc/self/task")}}
        assert len(used) >= tilekey.default_threads(), used
        print(len({{line.split()[-1] for line in open("/proc/self/maps") if "libgomp" in line}}))
        torch.set_num_threads(1)
        print(tilekey.default_threads())
        other = threading.Thread(target=lambda: print(tilekey.default_threads()))
        other.start()
    """
    assert run(program, OMP_PROC_BIND="true") == ["1"] * 3


def test_numpy_is_enough_and_a_forked_worker_can_call():
    program = """
        import multiprocessing, sys
        sys.modules["torch"] = sys.modules["ml_dtypes"] = None
        import numpy as np, tilekey as tk
        def work(n):
            with tk.options(threads=2):
                return len(tk.unique(np.arange(n) // 2))
        print(work(1 << 20))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply_async(work, [1 << 20]).get(100))
    """
    assert run(program) == ["524288"] * 2


def test_the_gil_is_released_while_a_kernel_runs():
    # With so long a switch interval, the other thread runs only if this one lets go.
    program = """
        import sys, threading, numpy as np, tilekey as tk
        x, out, go, ran = np.ones(2000), np.empty((2000, 2000)), threading.Event(), []
        sys.setswitchinterval(1000)
        threading.Thread(target=lambda: (go.wait(), ran.append(True))).start()
        go.set()
        print(any(tk.matrix_diag(x, out=out) is out and ran for _ in range(5000)))
    """
    assert run(program) == ["True"]
