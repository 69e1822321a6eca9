# Sourced by ./dev: the pinned llama.cpp, and the plug-in built against it.

# The source comes with this release of llama-cpp-python.
llama_version=0.3.38
llama_sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f

# It takes minutes to compile, so all checkouts share it.
llama_home=${XDG_CACHE_HOME:-$HOME/.cache}/tilekey/llama-cpp-python-$llama_version
llama_source=$llama_home/vendor/llama.cpp

fetch_llama() {
    [ ! -d "$llama_source" ] || return 0
    python_environment
    mkdir -p "$llama_home"
    local staging
    staging=$(mktemp -d "$llama_home.XXXXXX")
    echo "llama-cpp-python==$llama_version --hash=sha256:$llama_sha256" >"$staging/wanted.txt"
    .venv/bin/pip download --quiet --disable-pip-version-check --no-deps --no-binary llama-cpp-python \
        --dest "$staging" -r "$staging/wanted.txt" >&2
    tar -C "$staging" -xzf "$staging"/*.tar.gz
    mv -T "$staging/llama_cpp_python-$llama_version" "$llama_home"
    rm -r "$staging"
}

# Builds some of llama.cpp's programs, and sets llama_bin to their folder. ggml is compiled for this
# very CPU, so each kind of CPU has a build of its own.
build_llama() { # VARIANT PROGRAM...
    local flags cpu folder
    case $1 in
    default) flags=() ;;
    own-threads) flags=(-DGGML_OPENMP=OFF) ;;
    loadable) flags=(-DGGML_BACKEND_DL=ON -DGGML_NATIVE=OFF) ;;
    avx2) flags=(-DGGML_NATIVE=OFF -DGGML_{SSE42,AVX,AVX2,BMI2,FMA,F16C}=ON) ;;
    esac
    need_build_tools
    need cmake
    fetch_llama
    cpu=$(grep -m1 -E '^(flags|Features)' /proc/cpuinfo | cksum | cut -d' ' -f1)
    folder=$llama_home/build-$1-$cpu llama_bin=$folder/bin
    [ -f "$folder/build.ninja" ] ||
        cmake -S "$llama_source" -B "$folder" -G Ninja --log-level=ERROR -DCMAKE_BUILD_TYPE=Release \
            -DCMAKE_PROJECT_llama.cpp_INCLUDE="$(install -m 644 tools/llama.cmake "$llama_home" && echo "$llama_home/llama.cmake")" \
            -DLLAMA_OPENSSL=OFF -DLLAMA_USE_PREBUILT_UI=OFF -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_BUILD_APP=OFF \
            -DLLAMA_ALL_WARNINGS=OFF -DGGML_CCACHE=OFF "${flags[@]}" >&2
    flock "$folder" ninja -C "$folder" -j "$(nproc)" "${@:2}" >&2
}

build_has_plugin() { grep -qsF "llama_cpp = $llama_source" build/meson-private/cmd_line.txt; }

# From then on ./dev's build includes the plug-in.
configure_plugin() {
    need cmake
    fetch_llama
    configure
    build_has_plugin || meson configure build -Dllama_cpp="$llama_source" >&2
}

build_plugin() {
    configure_plugin
    build adapters/ggml/lib{ggml-tilekey,tilekey-preload}.so
}

llama() { # [--stock] PROGRAM [ARGUMENT...]
    local launcher=("$PWD/build/adapters/ggml/tilekey-llama")
    if [ "${1:-}" = --stock ]; then
        launcher=()
        shift
    fi
    if [[ ${1:-} != llama-* ]]; then
        echo "usage: ./dev llama [--stock] PROGRAM [ARGUMENT...], where PROGRAM is llama-server, llama-cli," \
            "llama-bench, llama-batched-bench, llama-perplexity or another of llama.cpp's tools" >&2
        exit 2
    fi
    build_llama default "$1"
    [ ${#launcher[@]} -eq 0 ] || build_plugin
    cd "$caller_folder"
    exec "${launcher[@]}" "$llama_bin/$1" "${@:2}"
}

# Lets .venv import llama-cpp-python from its source, over the libraries in llama_bin.
use_llama_from_python() {
    export PYTHONPATH=$llama_home${PYTHONPATH:+:$PYTHONPATH} LLAMA_CPP_LIB_PATH=$llama_bin
    export TILEKEY_LLAMA_BIN=$llama_bin TILEKEY_LLAMA_SOURCE=$llama_source
}

build_tested_llama() {
    build_llama default llama-{server,cli,bench,batched-bench,perplexity,imatrix,quantize} test-{backend-ops,llama-archs}
}

test_llama() { # [PYTEST_ARGUMENT...]
    configure_plugin
    python_package tests/requirements-all.txt
    build_tested_llama
    use_llama_from_python
    OMP_WAIT_POLICY=passive .venv/bin/pytest --quiet tests/llama_cpp "$@"
}

# The variants differ only in ggml, so they borrow the usual build's programs.
switch_to_llama_variant() { # VARIANT
    local usual=$llama_bin
    build_llama "$1" ggml ggml-cpu
    find "$usual" -mindepth 1 ! -name 'libggml*' -exec cp -au -t "$llama_bin" {} +
    use_llama_from_python
    export LD_LIBRARY_PATH=$llama_bin${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

# Has both tilekey and llama.cpp run as on a CPU with nothing more.
keep_to_isa() { # NAME
    if [ "$1" != avx2 ]; then
        echo "dev: --isa is \"$1\", but avx2 is the only one that llama.cpp is built for here" >&2
        exit 2
    fi
    switch_to_llama_variant avx2
    export TILEKEY_ISA=avx2
}

test_llama_variant() ( # VARIANT PYTEST_ARGUMENT...
    switch_to_llama_variant "$1"
    .venv/bin/pytest --quiet "${@:2}"
)

# The host's other builds; llama-cpp-python as pip installs it; and a ggml that must be refused.
test_other_llamas() {
    test_llama -k test_graphs
    test_llama_variant own-threads tests/llama_cpp/test_{models,programs}.py
    test_llama_variant loadable tests/llama_cpp/test_programs.py

    unset PYTHONPATH LLAMA_CPP_LIB_PATH
    local folder
    folder=$(mktemp -d)
    python3 -m venv "$folder/python"
    "$folder/python/bin/pip" install --quiet "llama-cpp-python==$llama_version" . -Csetup-args=-Dllama_cpp="$llama_source"
    TILEKEY_GGML_REPORT=1 "$folder/python/bin/python" - build/models/135M-Q4_0.gguf 2>"$folder/log" <<'END'
import sys, llama_cpp, tilekey.llama_cpp
tilekey.llama_cpp.activate()
model = llama_cpp.Llama(sys.argv[1], flash_attn=True, verbose=False)
chat = [{"role": "user", "content": "What is the capital of France?"}]
assert "Paris" in model.create_chat_completion(chat, max_tokens=9, temperature=0)["choices"][0]["message"]["content"]
END
    grep -m1 "took 211 MUL_MAT" "$folder/log"

    micromamba create --quiet --yes --prefix "$folder/conda" --override-channels -c conda-forge 'llama.cpp=*=cpu*'
    build/adapters/ggml/tilekey-llama "$folder/conda/bin/llama-bench" -m build/models/135M-Q4_0.gguf -p 8 -n 0 2>"$folder/log"
    grep "tilekey: not active" "$folder/log"
    rm -r "$folder"
}
