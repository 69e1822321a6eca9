"""Sharing a process and its threads with PyTorch."""

import pytest


@pytest.mark.parametrize("order", ["torch, tilekey", "tilekey, torch"])
def test_one_openmp_runtime_serves_both_libraries(interpreter, order):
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
    assert interpreter(program, OMP_PROC_BIND="true") == ["1"] * 3


def test_a_forked_child_may_be_the_first_to_import(interpreter):
    program = """
        import os, signal, torch
        torch.set_num_threads(2)
        x = torch.ones(256, 4096) * 2
        if os.fork() == 0:
            signal.alarm(60)
            import tilekey
            print(tilekey.quantize(x)[0].numpy().min(), flush=True)
            os._exit(0)
        print(os.wait()[1])
    """
    assert interpreter(program) == ["127", "0"]
