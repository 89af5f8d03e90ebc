"""The manual's commands and scripts, on a small stand-in for ml-100k. Its links must lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from recbole_sancf.options import properties
from run_recbole_sancf import main
from tests.helpers import SCRIPT, write_dataset

ROOT = SCRIPT.parent
PAGES = ["command", "data", "runs", "compare", "tune", "audit", "inspect", "python", "recipes"]
NEEDS_OTHER_DATA = ("saved/", "yelp", "ratings.csv")  # join.md has a test of its own


@pytest.fixture
def small(monkeypatch, quick_studies):
    rows = [
        (186 + user, 230 + (7 * user + 3 * n) % 80, 1, 40 * n + user) for user in range(30) for n in range(12)
    ]
    write_dataset(
        Path("dataset"), "ml-100k", rows, "user_id:token\titem_id:token\trating:float\ttimestamp:float"
    )
    monkeypatch.setitem(properties._read(properties.PROPERTIES / "protocol" / "paper.yaml"), "epochs", 1)


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES)])
def test_each_example_runs(small, page):
    text, done = (ROOT / page).read_text("utf-8").replace("tests/data", (ROOT / "tests/data").as_posix()), 0
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(block, {"__name__": "example"})
            done += 1
        elif language == "yaml" and block.startswith("# "):
            Path(block.split()[1]).write_text(block)
        for line in re.findall(r"(?m)(?:^recbole-sancf|python run_recbole_sancf\.py) (.*)", block):
            if not any(word in line for word in NEEDS_OTHER_DATA):
                shorter = re.sub(r"--(epochs|trials)[= ]\d+", r"--\1=1", line)
                assert main(shlex.split(shorter, comments=True)) == 0, line
                done += 1
    assert done


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda path: path.name)
def test_each_link_has_its_target(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (name or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings]
