"""The installed C library, as a program outside the tree finds it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


def output_of(*command, **env):
    return subprocess.check_output(command, env=os.environ | env, text=True)


CPLUSPLUS = """
#include <tilekey/tilekey.h>
int main() { return tk_operator_named("quantize") == nullptr; }
"""


@pytest.fixture(params=["shared", "static"])
def libraries(request, build, tmp_path):
    output_of("meson", "install", "-C", build, "--no-rebuild", "--destdir", tmp_path)
    (description,) = tmp_path.rglob("tilekey.pc")
    if request.param == "static":
        for shared in description.parent.parent.glob("libtilekey.so*"):
            shared.unlink()
    (tmp_path / "second.cc").write_text(CPLUSPLUS)
    return description.parent.parent


def prefix_in(directory):
    (header,) = directory.rglob("tilekey.h")
    return header.parents[2]


def test_programs_link_with_what_pkg_config_gives(root, libraries, tmp_path):
    static = not (libraries / "libtilekey.so").exists()
    flags = output_of(
        *("pkg-config", "--cflags", "--libs", *["--static"] * static, "tilekey"),
        f"--define-variable=prefix={prefix_in(tmp_path)}",
        PKG_CONFIG_PATH=f"{libraries / 'pkgconfig'}:{os.environ.get('PKG_CONFIG_PATH', '')}",
    ).split()
    output_of("cc", root / "examples" / "first.c", "-o", tmp_path / "first", *flags)
    output_of("c++", "-pedantic-errors", tmp_path / "second.cc", "-o", tmp_path / "second", *flags)
    assert "127 times" in output_of(tmp_path / "first", LD_LIBRARY_PATH=str(libraries))
    output_of(tmp_path / "second", LD_LIBRARY_PATH=str(libraries))


@pytest.mark.usefixtures("libraries")
def test_programs_link_with_what_cmake_finds(root, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.16)
        project(user C CXX)
        find_package(tilekey 99 QUIET)
        if(tilekey_FOUND)
          message(FATAL_ERROR "a later version was found")
        endif()
        find_package(tilekey 0.1 REQUIRED)
        link_libraries(tilekey::tilekey)
        add_executable(first {root}/examples/first.c)
        add_executable(second second.cc)
    """)
    made = tmp_path / "made"
    output_of(
        "cmake", "-GNinja", "-S", tmp_path, "-B", made, f"-DCMAKE_PREFIX_PATH={prefix_in(tmp_path)}"
    )
    output_of("ninja", "-C", made)
    assert "127 times" in output_of(made / "first")
    output_of(made / "second")


@pytest.mark.rebuilds
def test_pip_installs_the_package_and_the_command(root, tmp_path):
    pip = sys.executable, "-m", "pip", "install", "--no-build-isolation", "--no-deps"
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    output_of(*pip, "-Csetup-args=-Dtargets=[]", "--target", tmp_path, root, PATH=path)
    program = "import numpy, tilekey as tk; print(tk.__file__, tk.unique(numpy.ones(2)))"
    printed = output_of(sys.executable, "-c", program, PYTHONPATH=str(tmp_path))
    assert printed == f"{tmp_path}/tilekey/__init__.py [1.]\n"
    assert "portable" in output_of(tmp_path / "bin" / "tilekey", "info")

    def modules(package):
        return {path.relative_to(package) for path in package.rglob("*.py")}

    assert modules(tmp_path / "tilekey") == modules(root / "python" / "tilekey")


@pytest.mark.rebuilds
def test_it_builds_as_a_meson_subproject(root, tmp_path):
    (tmp_path / "subprojects").mkdir()
    (tmp_path / "subprojects" / "tilekey").symlink_to(root)
    (tmp_path / "first.c").write_text((root / "examples" / "first.c").read_text())
    (tmp_path / "meson.build").write_text("""
        project('user', 'c', default_options: ['debug=false'])
        executable('first', 'first.c', dependencies: dependency('tilekey'))
    """)
    made = tmp_path / "made"
    output_of("meson", "setup", "--wrap-mode=forcefallback", "-Dtilekey:targets=[]", made, tmp_path)
    output_of("ninja", "-C", made, "first")
    assert "127 times" in output_of(made / "first")


def test_only_the_headers_functions_are_exported(root, build):
    headers = "".join(path.read_text() for path in (root / "include" / "tilekey").iterdir())
    symbols = output_of("nm", "-D", "--defined-only", "-j", build / "libtilekey.so").split()
    assert "tk_run" in symbols
    assert [name for name in symbols if f"{name}(" not in headers] == []
