# Sourced by ./dev: vLLM with the plug-in. It pins its own PyTorch, so it has its own environment.

vllm_environment() {
    need_build_tools
    need python3-dev python3-venv
    [ -x .venv-vllm/bin/pip ] || python3 -m venv .venv-vllm
    [ -x .venv-vllm/bin/vllm ] || echo "dev: installing vLLM into .venv-vllm, which takes 9 GB" >&2
    local pip=(.venv-vllm/bin/pip install --quiet --disable-pip-version-check --no-compile)
    "${pip[@]}" apache-tvm-ffi gguf meson-python 'numpy>=2' pytest >&2
    # Without isolation the build folder stays valid, so only what has changed is compiled again.
    PATH=$PWD/.venv-vllm/bin:$PATH "${pip[@]}" --no-build-isolation \
        --config-settings=build-dir=build/vllm '.[vllm]' >&2
}

run_vllm() { # test|bench|VLLM_COMMAND [ARGUMENT...]
    vllm_environment
    case ${1:-} in
    test) .venv-vllm/bin/pytest --quiet tests/vllm "${@:2}" ;;
    bench) PYTHONPATH=bench .venv-vllm/bin/python -m batches "${@:2}" ;;
    *)
        local command=$PWD/.venv-vllm/bin/vllm
        cd "$caller_folder"
        VLLM_PLUGINS=tilekey exec "$command" "$@"
        ;;
    esac
}
