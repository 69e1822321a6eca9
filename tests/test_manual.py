"""The manual's examples, run as they are written."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PYTORCH_IMPORT = re.compile(r"import torch|transformers import|tilekey.models import")


def blocks(language):
    text = "".join(page.read_text() for page in PAGES)
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def test_the_c_example_is_the_compiled_one_and_prints_what_the_manual_says(build):
    assert blocks("c") == [(ROOT / "examples" / "first.c").read_text()]
    printed = subprocess.check_output([build / "examples" / "first"], text=True)
    assert f"`{printed.strip()}`" in (ROOT / "docs" / "c.md").read_text()


@pytest.mark.parametrize("program", blocks("python"), ids=lambda program: len(program))
def test_python_examples_run(program):
    if PYTORCH_IMPORT.search(program):
        pytest.importorskip("torch")
    exec(program, {})


@pytest.mark.parametrize("line", re.findall(r"^tilekey (.*)", "".join(blocks("sh")), re.MULTILINE))
def test_commands_run(command, line):
    assert command(*shlex.split(line))


@pytest.mark.parametrize(
    "line", re.findall(r"^python (-m tilekey .*)", "".join(blocks("sh")), re.MULTILINE)
)
def test_commands_for_a_model_run(line, tmp_path):
    assert subprocess.check_output([sys.executable, *shlex.split(line)], cwd=tmp_path)


def sections(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    headings = [re.sub(r"\]\(.*?\)", "", heading) for heading in headings]
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_links_lead_somewhere():
    for page in PAGES:
        for link in re.findall(r"\]\((?!https:)([^)]+)\)", page.read_text()):
            file, _, section = link.partition("#")
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {link}"
            assert not section or section in sections(target), f"{page.name}: {link}"


def test_every_page_is_in_the_readme():
    assert set(re.findall(r"docs/[\w-]+\.md", PAGES[0].read_text())) >= {
        f"docs/{page.name}" for page in PAGES[1:]
    }


def test_each_header_names_the_places_of_its_tensors(root, command):
    for name, operator in command.json("info")["operators"].items():
        header = (root / "include" / "tilekey" / f"{name}.h").read_text()
        names = re.findall(r"TK_\w+", header.split("tk_bind's buffers")[1].split("}")[0])
        prefix = "TK_" + name.removeprefix("quant_update_").upper()
        assert names == [f"{prefix}_{tensor.upper()}" for tensor in operator["tensors"]]
