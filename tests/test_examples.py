"""What the examples in C claim, beyond the checks that they make themselves."""

import os
import subprocess

import tilekey as tk

# Prints how many allocations the first thread made, and how many the others.
COUNTER = """
#define _GNU_SOURCE
#include <stdio.h>
#include <unistd.h>
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_memalign(size_t, size_t);
static _Atomic long counts[2];
#define COUNTED(call) (counts[gettid() != getpid()]++, call)
void *malloc(size_t n) { return COUNTED(__libc_malloc(n)); }
void *calloc(size_t n, size_t size) { return COUNTED(__libc_calloc(n, size)); }
void *aligned_alloc(size_t to, size_t n) { return COUNTED(__libc_memalign(to, n)); }
int posix_memalign(void **p, size_t to, size_t n) { return !(*p = aligned_alloc(to, n)); }
__attribute__((destructor)) static void report(void) { printf("%ld %ld", counts[0], counts[1]); }
"""


def test_the_engine_allocates_nothing_after_start_up(build, tmp_path):
    counter = tmp_path / "counter.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", counter], input=COUNTER, text=True, check=True
    )

    engine = build / "examples" / "engine"
    printed = subprocess.check_output(engine, env=os.environ | {"LD_PRELOAD": str(counter)})
    at_start_up, in_steps = map(int, printed.split()[-2:])
    assert at_start_up > 0
    assert in_steps == 0


def test_the_layer_has_one_digest_on_every_target_and_thread_count(build):
    digests = {
        subprocess.check_output(
            [build / "examples" / "layer", threads], env=os.environ | {"TILEKEY_ISA": isa}
        )
        for isa in tk.isas()
        for threads in ("1", "2", "7")
    }
    assert len(digests) == 1
