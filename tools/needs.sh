# Sourced by ./dev: installs what the machine lacks.

has_header() { echo "#include <$1>" | "${2:-cc}" -x c -E - >/dev/null 2>&1; }

# Whether the job of this Debian package is done already, by that package or by anything else.
provided() {
    case $1 in
    gcc) command -v "${CC:-cc}" ;;
    g++) command -v "${CXX:-c++}" ;;
    libc6-dev) has_header stdio.h "${CC:-cc}" ;;
    ninja-build) command -v ninja ;;
    libsimde-dev) has_header simde/simde-common.h "${CC:-cc}" ;;
    libhwy-dev) pkg-config --exists libhwy-contrib ;;
    libcmocka-dev) pkg-config --exists cmocka ;;
    libomp-dev) has_header omp.h clang ;;
    libclang-rt-dev) ls "$(clang -print-resource-dir)"/lib/*/libclang_rt.fuzzer*.a ;;
    abigail-tools) command -v abidiff ;;
    qemu-user) command -v qemu-aarch64 && command -v qemu-x86_64 ;;
    g++-aarch64-linux-gnu) command -v aarch64-linux-gnu-g++ ;;
    python3-venv) python3 -c 'import ensurepip' ;;
    python3-dev) python3 -c 'import os, sys, sysconfig as s; sys.exit(not os.path.exists(s.get_path("include") + "/Python.h"))' ;;
    *) command -v "$1" ;;
    esac >/dev/null 2>&1
}

need() {
    local package missing=() as_root=()
    for package; do provided "$package" || missing+=("$package"); done
    [ ${#missing[@]} -gt 0 ] || return 0
    if ! command -v apt-get >/dev/null; then
        echo "dev: please install what Debian calls: ${missing[*]}" >&2
        exit 1
    fi
    if [ "$(id -u)" != 0 ]; then
        command -v sudo >/dev/null || { echo "dev: as root, run: apt-get install ${missing[*]}" >&2; exit 1; }
        as_root=(sudo)
    fi
    echo "dev: installing ${missing[*]}" >&2
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

need_build_tools() { need gcc g++ libc6-dev meson ninja-build pkg-config libsimde-dev libhwy-dev libcmocka-dev; }

# Made once and kept. It is brought up to date when a list of requirements changes.
python_environment() { # [MORE_REQUIREMENTS...]
    local list
    need python3-venv
    [ -x .venv/bin/pip ] || python3 -m venv .venv
    for list in tests/requirements.txt "$@"; do
        cmp -s "$list" ".venv/${list//\//-}" && continue
        echo "dev: installing $list into .venv" >&2
        .venv/bin/pip install --quiet --disable-pip-version-check --no-compile -r "$list"
        cp "$list" ".venv/${list//\//-}"
    done
}
