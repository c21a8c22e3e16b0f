"""Logs with several kinds of column, their ids, and the way back to a table."""

import csv
import io

import jax
import numpy as np
import pandas as pd
import pytest

import omle_jax as om

CLINIC = """\
Patient,wave,test,symptom,weight,visits,age,sex
=b,2,+,cough,80.5,0,61,M
007,1,-,,70.25,3,40,F
007,2,,none,,1,41,F
Zoë,1,+,cough,66,,30,F
=b,3,-,fever,81,2,62,M
007,4,+,none,71,12,43,F
Zoë,2,-,none,65,0,31,F
"""
COLUMNS = {"episode": "patient", "step": "wave", "observation": ["test", "symptom"], "numeric": ["weight"]}
COLUMNS |= {"counts": ["visits"], "covariates": ["age", "sex"]}
TRIAL = "id,day,state,drug,reward,done\n7,2024-01-01,ill,a,-1,no\n"
TRIAL += "7,2024-01-02,well,,,yes\n3,2024-01-01,ill,b,2,no\n"
TRIAL_COLUMNS = {
    "episode": "id",
    "step": "day",
    "observation": "state",
    "action": "drug",
    "terminated": "done",
    "order": "observation-first",
}


def assert_same(one, other):
    assert one.names == other.names
    for mine, theirs in zip(*map(jax.tree.leaves, (one, other)), strict=True):
        np.testing.assert_array_equal(mine, theirs)


def test_a_panel_has_late_entries_skipped_waves_and_gaps_by_column(read):
    data = read(CLINIC, **COLUMNS)
    assert (data.ids.tolist(), data.lengths.tolist(), data.weights.tolist()) == (
        ["007", "=b", "Zoë"],
        [3, 1, 1],
        [1] * 3,
    )
    assert data.names.variables.kinds == (("+", "-"), ("cough", "fever", "none"), "measurement", "count")
    gap = np.nan
    np.testing.assert_array_equal(
        data.observations[0], [[1, gap, 70.25, 3], [gap, 2, gap, 1], [gap] * 4, [0, 2, 71, 12]]
    )
    assert data.covariates[0].tolist() == [[40, 0], [41, 0], [41, 0], [43, 0]]
    assert read(CLINIC, **COLUMNS, gaps="missing").lengths.tolist() == [3, 2, 1]
    assert data[[2, 0]].ids.tolist() == ["Zoë", "007"] and data[1].to_frame().wave.tolist() == [2, 3]


def test_waves_may_lie_years_apart_but_a_rows_number_is_no_wave(read):
    header = "episode,step,observation\n"
    with pytest.raises(om.InputError, match="If steps lie 2 apart, say --spacing 2"):
        read(content := header + "1,2008,a\n1,2010,b\n1,2012,a\n2,2008,a\n2,2012,b")
    assert read(content, spacing=2).observations.tolist() == [[0, 1, 0], [0, -1, 1]]
    with pytest.raises(om.InputError, match="has no step"):
        read(header + "1,1,a\n1,2,b\n2,3,a\n2,4,a\n1,5,b")


def test_a_part_of_a_panel_reads_back_with_its_skipped_waves(read):
    assert om.Episodes.from_frame(read(CLINIC, **COLUMNS)[0].to_frame()).lengths.tolist() == [3]


def test_codes_among_covariates_are_labels_if_their_type_says_so():
    frame = pd.DataFrame({"episode": ["a ", "b", "c"], "observation": "x", "site": pd.Categorical([1, 3, 2])})
    data = om.Episodes.from_frame(frame.assign(step=pd.to_timedelta(1, "D")), covariates="site")
    assert om.Episodes.from_frame(data.to_frame()).names.covariates.kinds == (("1", "2", "3"),)
    assert data.ids.tolist() == ["a ", "b", "c"]


@pytest.mark.parametrize(
    ("content", "columns"), [(CLINIC, COLUMNS), (TRIAL, TRIAL_COLUMNS)], ids=["panel", "trial"]
)
def test_the_frame_is_the_log_and_every_copy_reads_back(read, tmp_path, content, columns):
    data = read(content, **columns)
    own = pd.read_csv(io.StringIO(content), true_values=["yes"], false_values=["no"])
    pd.testing.assert_frame_equal(data.to_frame()[list(own)], own, check_dtype=False)
    for name in ("copy.csv", "copy.csv", "copy.parquet", "copy.parquet"):
        om.export(data, tmp_path / name)
    om.save(data, tmp_path / "copy.safetensors")
    copies = om.read_log(tmp_path / "copy.csv", **columns), om.read_log(tmp_path / "copy.parquet")
    for copy in (*copies, om.load(tmp_path / "copy.safetensors"), om.Episodes.from_frame(data.to_frame())):
        assert_same(copy, data)
        assert copy.ids.tolist() == data.ids.tolist()
    with pytest.raises(om.InputError, match="not marked as omle-jax's"):
        om.export(data, tmp_path / "log.csv")


@pytest.mark.parametrize(
    "data",
    [
        om.Episodes.from_lists([["x", None, "y"], [None]]),
        om.Episodes.from_lists(
            [[None, "x", "y"], [None, "y"]],
            [["a", "b"], ["b"]],
            rewards=[[1, 2], [3]],
            weights=[2, 1],
            terminated=[True, False],
        ),
        om.Episodes.from_lists([[{"weight": 1.5, "w": 2}, None]], weights=[3]).with_covariates(
            {"site": ["u"]}
        ),
    ],
)
def test_episodes_that_came_from_no_log_read_back_too(data):
    assert_same(om.Episodes.from_frame(data.to_frame()), data)
    assert data.ids is None


def test_a_frames_ids_and_steps_keep_their_types():
    frame = pd.DataFrame(
        {
            "episode": ["2", "2", "10"],
            "step": pd.to_datetime(["2024-01-02", "2024-01-01", "2024-01-01"]),
            "observation": list("xyx"),
        }
    )
    assert len(frame.merge(om.Episodes.from_frame(frame).to_frame())) == 3


def test_ids_do_not_make_jit_compile_again_nor_outlive_a_shuffle(read):
    one, other = read(CLINIC, **COLUMNS), read(CLINIC.replace("Zoë", "Ann"), **COLUMNS)
    assert jax.tree.structure(one) == jax.tree.structure(other)
    assert jax.tree.map(lambda field: field[::-1], one).ids is None


def test_text_stays_text_in_a_spreadsheet(read, tmp_path):
    data = read(CLINIC.replace("visits", "@visits"), **COLUMNS | {"counts": ["@visits"]})
    with pytest.warns(UserWarning, match="write .parquet"):
        om.export(data, tmp_path / "copy.csv")
    with open(tmp_path / "copy.csv", encoding="utf-8-sig", newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert {"'=b", "'+", "'@visits", "Zoë"} <= set(cells) and not any(
        cell.startswith(tuple("=+-@")) for cell in cells
    )


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("visits", "trips", "line 1: there is no column 'visits'"),
        ("age", "years", "line 1: there is no column 'age'"),
        (",12,", ",-12,", "line 7: 'visits' is '-12': a count cannot be negative"),
        (",12,", ",1.5,", "line 7: 'visits' is '1.5': a count is a whole number"),
        (",41,", ",,", "line 4: 'age' is empty: a covariate needs a value"),
        (",41,", ",>89,", "line 4: 'age' is '>89': a covariate of numbers needs a plain one"),
        ("62,M", "62,NA", "line 6: 'sex' is 'NA': a covariate needs a value"),
    ],
)
def test_a_bad_cell_is_named_by_row_and_column(read, old, new, complaint):
    with pytest.raises(om.InputError, match=complaint):
        read(CLINIC.replace(old, new), **COLUMNS)
