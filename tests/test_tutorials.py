"""Each tutorial's code runs as a reader would run it, and ends by asserting what it promised."""

import re
from pathlib import Path

import pytest

from tests.cases import slow

TUTORIALS = sorted((Path(__file__).parents[1] / "docs" / "tutorials").glob("*.md"))
QUICK = "controller", "counts", "layer"


@pytest.mark.parametrize(
    "page", [page if page.stem in QUICK else slow(page) for page in TUTORIALS], ids=lambda page: page.stem
)
def test_a_tutorial_does_what_it_says(page, tmp_path, monkeypatch):
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
    assert "\nassert " in code
    monkeypatch.chdir(tmp_path)
    exec(compile(code, str(page), "exec"), {"__name__": "tutorial"})
