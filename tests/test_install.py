"""The installed C library, as a program outside the tree finds it."""

import os
import subprocess

import pytest


def output_of(*command, **env):
    return subprocess.check_output(command, env=os.environ | env, text=True)


@pytest.mark.parametrize("static", [False, True])
def test_a_c_program_links_with_what_pkg_config_gives(root, build, tmp_path, static):
    output_of("meson", "install", "-C", build, "--no-rebuild", "--destdir", tmp_path)
    (description,) = tmp_path.rglob("tilekey.pc")
    (header,) = tmp_path.rglob("tilekey.h")
    libraries = description.parent.parent
    if static:
        for shared in libraries.glob("libtilekey.so*"):
            shared.unlink()
    flags = output_of(
        *("pkg-config", "--cflags", "--libs", *["--static"] * static, "tilekey"),
        f"--define-variable=prefix={header.parents[2]}",
        PKG_CONFIG_PATH=f"{description.parent}:{os.environ.get('PKG_CONFIG_PATH', '')}",
    )
    output_of("cc", root / "examples" / "first.c", "-o", tmp_path / "first", *flags.split())
    assert "127 times" in output_of(tmp_path / "first", LD_LIBRARY_PATH=str(libraries))


def test_only_the_headers_functions_are_exported(root, build):
    headers = "".join(path.read_text() for path in (root / "include" / "tilekey").iterdir())
    symbols = output_of("nm", "-D", "--defined-only", "-j", build / "libtilekey.so").split()
    assert "tk_run" in symbols
    assert [name for name in symbols if f"{name}(" not in headers] == []
