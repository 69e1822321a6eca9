"""What only a fresh interpreter can show."""


def test_numpy_is_enough_and_a_forked_worker_can_call(interpreter):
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
    assert interpreter(program) == ["524288"] * 2


def test_the_gil_is_released_while_a_kernel_runs(interpreter):
    # With so long a switch interval, the other thread runs only if this one lets go.
    program = """
        import sys, threading, numpy as np, tilekey as tk
        x, out, go, ran = np.ones(2000), np.empty((2000, 2000)), threading.Event(), []
        sys.setswitchinterval(1000)
        threading.Thread(target=lambda: (go.wait(), ran.append(True))).start()
        go.set()
        print(any(tk.matrix_diag(x, out=out) is out and ran for _ in range(5000)))
    """
    assert interpreter(program) == ["True"]
