import shutil

import pytest

from omle_jax.experiments.estimates import IQM, MEDIAN
from omle_jax.experiments.scoring import Outcome
from omle_jax.experiments.tables import Table
from tests.io.fixtures import VERSIONS

OUTCOMES = [
    Outcome(seed, [1], [-regret], [0], 0, -2, 0, 0, 0) for seed, regret in enumerate([1, 2, 3, 7, 90])
]


def test_a_table_has_the_statistic_that_it_names():
    for statistic, centre in ((IQM, "4.0 ("), (MEDIAN, "3.00 (2.00 to 7.00)")):
        table = Table.of([["run"], ["a"]], [OUTCOMES], statistic)
        assert table.rows[1][2].startswith(centre)
        assert statistic.centre in table.caption
        assert ("too narrow" in table.caption) == (statistic is IQM)


def test_a_users_text_stays_text(tmp_path):
    Table.of([["a_b"], ["[1]\n\\input{x} 5% & $α^2$ <|~#--≤"]], [OUTCOMES[:1]], IQM).write(tmp_path)
    assert (
        r"{[}1] \textbackslash{}input\{x\} 5\% \& \$$\alpha$\textasciicircum{}2\$"
        r" \textless{}\textbar{}\textasciitilde{}\#-{}-$\le$ & 1 & 1.00 & $-$2.00 \\"
    ) in (tmp_path / "table.tex").read_text(encoding="utf-8").splitlines()
    assert r"| a\_b | seeds |" in (tmp_path / "table.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(("name", "plot"), [("results", "regret"), ("game_results", "gap")])
def test_a_folder_of_format_1_is_reported_and_a_users_table_is_left(command, tmp_path, name, plot):
    folder = shutil.copytree(VERSIONS / "1" / name, tmp_path / "old")
    (folder / "table.tex").write_text("mine")
    result = command("report", folder)
    assert "left as it is" in result.stderr
    assert (folder / "table.tex").read_text() == "mine"
    assert "of one seed" in (folder / "table.md").read_text()
    assert (folder / f"{plot}.pdf").read_bytes().startswith(b"%PDF")
