# Sourced by ./dev: the checks that need another build, or another CPU. See docs/testing.md.

# Clang 14's leak check crashes on the thread-local data of a library that was opened with dlopen.
export ASAN_OPTIONS=allocator_may_return_null=1:intercept_tls_get_addr=0
export LSAN_OPTIONS=suppressions=$PWD/tools/leaks.txt
export UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1
export TSAN_OPTIONS=halt_on_error=1

run_tests() { meson test -C "$1" --no-rebuild --print-errorlogs "${@:2}"; }

# The command's tests, less those of the Python package.
test_command() { # BUILD_DIRECTORY
    python_environment
    TILEKEY_BUILD=$1 .venv/bin/pytest --quiet tests/command --ignore tests/command/test_report.py -k "not test_python_"
}

sanitize() {
    build_variant address
    run_tests build-address
    # The command leaves its memory to the end of the process.
    ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 test_command build-address
    build_variant thread tests/callers tests/team tests/program tests/profile
    run_tests build-thread callers team program profile
}

# The short run starts afresh from a fixed seed. The long one goes on from what earlier ones found.
fuzz() { # [SECONDS [FUZZER]]
    local source name found limit
    build_variant address
    for source in tests/fuzz/fuzz_${2:-*}.c; do
        name=$(basename "$source" .c)
        if [ $# -gt 0 ]; then
            found=build-address/found/$name limit=(-max_total_time="$1" -entropic_scale_per_exec_time=1)
        else
            found=build-address/found/short limit=(-seed=1 -runs=6000)
            rm -rf "$found"
        fi
        mkdir -p "$found"
        [ ! -f "${source%.c}.dict" ] || limit+=(-dict="${source%.c}.dict")
        "build-address/tests/fuzz/$name" "${limit[@]}" -max_len=1024 -len_control=10 -timeout=60 -close_fd_mask=3 \
            -artifact_prefix="build-address/$name-" "$found" 2>"build-address/$name.log" ||
            { grep -Ev '^#[0-9]|NEW_FUNC' "build-address/$name.log" && exit 1; }
        echo "$name: $(tail -n 1 "build-address/$name.log")"
    done
}

expect_targets() { # TARGETS COMMAND...
    local found
    found=$("${@:2}" info --json 2>/dev/null |
        python3 -c 'import json, sys; print(*json.load(sys.stdin)["machine"]["isas"])')
    [ "$found" = "$1" ] || { echo "dev: \"${*:2}\" should find \"$1\", but finds \"$found\"" >&2; exit 1; }
}

on_arm() { # QEMU_CPU COMMAND...
    qemu-aarch64 -cpu "$1" -L /usr/aarch64-linux-gnu -E "LD_LIBRARY_PATH=build-sysroot/usr/lib/aarch64-linux-gnu" "${@:2}"
}

test_on_x86() { # QEMU_CPU TARGETS [TEST...]
    need qemu-user
    build
    expect_targets "$2" qemu-x86_64 -cpu "$1" build/bench/tilekey
    TILEKEY_NATIVE_ONLY=1 run_tests build --wrapper "qemu-x86_64 -cpu $1" "${@:3}"
}

test_variant() { # VARIANT [TEST...]
    echo "dev: testing $1" >&2
    case $1 in
    no-avx) test_on_x86 qemu64 portable "${@:2}" ;;
    avx2-only) test_on_x86 Haswell "avx2 portable" "${@:2}" ;;
    *)
        local programs=("${@:2}")
        [ ${#programs[@]} -eq 0 ] || programs=("${programs[@]/#/tests/}" tilekey:shared_library)
        build_variant "$1" "${programs[@]}"
        run_tests "build-$1" "${@:2}"
        ;;
    esac
}

emulate() {
    local variant
    for variant in no-avx avx2-only aarch64; do test_variant $variant digests loading simd float8; done
    build_variant aarch64 examples/layer bench/tilekey
    run_tests build-aarch64 "example layer"
    expect_targets "neon_i8mm neon_dotprod neon portable" on_arm max build-aarch64/bench/tilekey
    expect_targets "neon_dotprod neon portable" on_arm neoverse-n1 build-aarch64/bench/tilekey
    expect_targets "neon portable" on_arm cortex-a72 build-aarch64/bench/tilekey
}

model_arm() { # [OPTION...]
    build_variant aarch64 bench/tilekey
    python3 tools/model_arm.py build-aarch64/bench/tilekey build-sysroot "$@"
}

matrix() { # [VARIANT...]
    local variant
    [ $# -gt 0 ] || set -- gcc-O0 gcc-O3 clang-O0 clang-O3 aarch64 no-avx avx2-only conda-forge
    for variant; do test_variant "$variant"; done
}

abi() { # [--update]
    need abigail-tools
    build_variant abi tilekey:shared_library
    python3 tools/abi.py build-abi "$@"
}

# Each operator's suite writes down the examples that it would check, as candidates.
digests() {
    build
    rm -f build/candidates.txt
    TILEKEY_CANDIDATES=$PWD/build/candidates.txt run_tests build --suite operators --num-processes 1 --quiet
    build/tests/update_corpus build/candidates.txt >build/corpus.txt
    cp build/corpus.txt tests/corpus.txt
}

coverage() {
    need gcovr
    build_variant coverage
    find build-coverage -name '*.gcda' -delete
    run_tests build-coverage
    test_command build-coverage
    local folder
    for folder in tiling dispatch; do
        gcovr --filter $folder/ --print-summary --fail-under-line 95 --fail-under-branch 95 \
            --html-details build-coverage/$folder.html --txt - build-coverage/libtilekey.so*.p
    done
}

faults() {
    need_build_tools
    need abigail-tools
    python3 tools/plant_faults.py build-faults
}
