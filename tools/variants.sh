# Sourced by ./dev: the other ways of building, each in a directory build-NAME of its own.

# Debian's AArch64 libraries, unpacked with an apt state of their own so as to change no system file.
aarch64_sysroot() {
    local root=$PWD/build-sysroot package
    [ ! -f "$root/paths.ini" ] || return 0
    mkdir -p "$root/apt/lists/partial"
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
        -o Dir::State="$root/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$root/apt")
    "${apt[@]}" update
    (cd "$root/apt" && "${apt[@]}" download libhwy-dev libhwy1 libcmocka-dev libcmocka0 libsimde-dev)
    for package in "$root"/apt/*.deb; do dpkg -x "$package" "$root"; done
    printf "[constants]\nsysroot = '%s'\n" "$root" >"$root/paths.ini"
}

conda_forge_prefix() {
    [ ! -d build-conda-prefix/include/simde ] || return 0
    command -v micromamba >/dev/null || { echo "dev: the conda-forge variant needs micromamba" >&2; exit 1; }
    micromamba create --quiet --yes --prefix "$PWD/build-conda-prefix" --override-channels -c conda-forge libhwy simde
}

with_clang() {
    need clang
    need libomp-dev libclang-rt-dev
    CC=clang CXX=clang++ "$@"
}

configure_variant() { # NAME
    local setup=(meson setup "build-$1" -Dtests=enabled ${CI:+-Dwerror=true})
    # EMULATED turns off forced inlining, with which instrumented stages take minutes to compile.
    local quick=(-Dc_args=-DEMULATED -Ddebug=true -Demulated_targets=false)
    local prefix=$PWD/build-conda-prefix
    case $1 in
    gcc-O[03]) CC=gcc CXX=g++ "${setup[@]}" -Doptimization="${1#*-O}" ;;
    clang-O[03]) with_clang "${setup[@]}" -Doptimization="${1#*-O}" ;;
    conda-forge)
        conda_forge_prefix
        "${setup[@]}" -Dpkg_config_path="$prefix/lib/pkgconfig" -Dc_args="-isystem $prefix/include" \
            -Dc_link_args="-Wl,-rpath,$prefix/lib" -Dcpp_link_args="-Wl,-rpath,$prefix/lib"
        ;;
    aarch64)
        need g++-aarch64-linux-gnu qemu-user
        aarch64_sysroot
        "${setup[@]}" --cross-file build-sysroot/paths.ini --cross-file tools/aarch64.ini -Demulated_targets=false
        ;;
    address) # The check of function types needs the C++ runtime, which the library does without.
        with_clang "${setup[@]}" "${quick[@]}" -Doptimization=1 -Db_sanitize=address,undefined -Db_lundef=false \
            -Dcpp_args=-fno-sanitize=function -Dfuzzers=true
        ;;
    thread) with_clang "${setup[@]}" "${quick[@]}" -Doptimization=0 -Db_sanitize=thread -Db_lundef=false -Dopenmp=disabled ;;
    abi) CC=gcc CXX=g++ "${setup[@]}" "${quick[@]}" -Doptimization=0 ;;
    coverage) # An inlined copy would count the branches that its constants rule out.
        CC=gcc CXX=g++ "${setup[@]}" "${quick[@]}" -Doptimization=0 -Db_coverage=true \
            -Dc_args="-DEMULATED -Dalways_inline=unused"
        ;;
    *)
        echo "dev: there is no variant \"$1\"" >&2
        exit 2
        ;;
    esac
}

build_variant() { # NAME [TARGET...]
    need_build_tools
    [ -f "build-$1/build.ninja" ] || configure_variant "$1" >&2
    ninja -C "build-$1" build.ninja >&2 # so that the targets' names are up to date
    meson compile -C "build-$1" "${@:2}" >&2
}
