import bz2
import gzip
import io
import lzma
import zipfile

import equinox as eqx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

import omle_jax as om

CLEAN = """episode,step,action,observation,reward,weight
2,0,,bin10,,3
2,1,wait,bin2,0.5,3
2,2,fix,,-1,3
10,0,fix,bin2,0,1
"""
HEADER, *ROWS = CLEAN.splitlines()


def test_rows_become_episodes_with_sorted_labels(read):
    data = read(CLEAN)
    assert data.names[:4] == (None, ("fix", "wait"), ("bin2", "bin10"), None)
    assert data.observations.tolist() == [[1, 0, -1], [-1, 0, -1]]
    assert data.actions.tolist() == [[1, 0], [0, -1]]
    assert data.rewards.tolist() == [[0.5, -1], [0, 0]]
    assert data.weights.tolist() == [3, 1]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace("0.5", "0,5"),
        CLEAN.replace(",", ", "),
        "\n".join([HEADER.upper(), *ROWS[::-1]]),
        "\n".join(["Maintenance, by episode", "", HEADER, "", ROWS[0], "  ", ",,,,,", *ROWS[1:], "", ""]),
        "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.splitlines()),
        "\n".join([f",{HEADER},note", *(f'{at},{row},"a,\nb"' for at, row in enumerate(ROWS))]),
        CLEAN.replace(",,", ",NA,"),
        CLEAN.replace("0,,bin10,,", "0,-,bin10,.,"),
        CLEAN.replace(",", "\t").replace("0.5", "0,5"),
        CLEAN.replace("-1", "\u22121"),
        CLEAN.replace("reward", "Reward (EUR)").replace("step", "Step [day]"),
        CLEAN.replace("10,0", "10,7"),
        CLEAN.replace("2,1,wait,bin2", '2, 1, "wait", "bin2"'),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(read, content):
    assert eqx.tree_equal(read(content), read(CLEAN))


def test_frames_and_parquet_give_the_same_episodes(read, tmp_path):
    expected = read(CLEAN)
    frame = pd.read_csv(tmp_path / "log.csv").astype({"action": "category"})
    pyarrow.parquet.write_table(pa.table(frame), tmp_path / "log.parquet")
    assert eqx.tree_equal(om.read_log(tmp_path / "log.parquet"), expected)
    for each in (frame, pa.table(frame), pa.table(frame).to_pydict()):
        assert eqx.tree_equal(om.Episodes.from_frame(each), expected)


def test_whole_numbers_keep_their_labels_when_gaps_made_them_floats(read):
    data = read("episode,step,observation\n1,1,10.0\n1,2,\n1,3,-1.0\n1,4,2\n")
    assert data.names[:4] == (None, None, ("-1", "2", "10"), None)
    assert (data.observations.tolist(), data.actions.tolist()) == ([[2, -1, 0, 1]], [[0, 0, 0]])


def test_columns_may_have_other_names_or_be_absent(read):
    data = read(
        "Who,saw,done\nb,x,no\na,y,\nb,y,TRUE\n",
        episode="who",
        step=None,
        observation="saw",
        terminated="done",
    )
    assert (data.observations.tolist(), data.terminated.tolist()) == ([[1, -1], [0, 1]], [False, True])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (HEADER, "no rows"),
        (CLEAN.replace("observation", "obs"), "line 1: there is no column 'observation'.*--observation"),
        (CLEAN.replace("action", "actions"), "is 'actions' the action column"),
        (CLEAN.replace("weight", "Step"), "two columns are named 'step'"),
        (CLEAN.replace("2,2,fix", "2,1,fix"), "line 4: episode '2' has step 1 twice, also at line 3"),
        (CLEAN.replace("2,2,fix", "2,3,fix"), "line 4: episode '2' has no step 2"),
        (CLEAN.replace("2,2,fix", "2,2,"), "line 4: 'action' is empty: only an episode's first row"),
        (CLEAN.replace("\n2,1", "\n \n\n2,1").replace("0.5", "lots"), "line 5: 'reward' is 'lots'"),
        (CLEAN.replace("0.5", ""), "line 3: 'reward' is empty"),
        (CLEAN.replace("-1,3", "-1,4"), "line 4: 'weight' is '4': an episode has one weight"),
        (CLEAN.replace("0.5", "0,5"), "line 3: 7 cells, but the header has 6"),
        (CLEAN.encode("utf-16-le"), "byte-order mark"),
        (b"PAR1 and no more", "cannot be read"),
        (
            "episode,step,observation\n" + "".join(f"0,{t},id{t}\n" for t in range(50)),
            "line 2: .* has 50 different values in 50 rows",
        ),
    ],
)
def test_a_bad_log_is_refused_with_its_place(read, content, message):
    with pytest.raises(om.InputError, match=f"log.csv.*{message}"):
        read(content)


@pytest.mark.parametrize(
    ("name", "episodes", "total"), [("dipper", 255, 255), ("rlms", 1007, 1718), ("bus", 37, 37)]
)
def test_public_logs_have_their_published_sizes(public_data, name, episodes, total):
    data = om.read_log(public_data / "logs" / f"{name}.csv")
    assert (len(data), data.weights.sum()) == (episodes, total)


def test_labels_that_only_look_like_whole_numbers_stay_apart(tmp_path):
    labels = ["0,0", "0,1", "1", "1,0", "1,000", "1.0"]
    rows = "".join(f"0;{step};{label}\n" for step, label in enumerate(labels))
    (tmp_path / "log.csv").write_text(f"episode;step;observation\n{rows}")
    assert sorted(om.read_log(tmp_path / "log.csv", labels="observation").names.observations) == labels


@pytest.mark.parametrize(("name", "paid"), [("Drug", "age"), ("treatmentArm", "age"), ("valve", "reward")])
def test_a_column_that_is_likely_the_missing_action_must_be_named_or_disowned(read, name, paid):
    content = CLEAN.replace("action", name).replace("reward", paid)
    with pytest.raises(om.InputError, match=f"line 1: is '{name}' the action column.*--action ''"):
        read(content)
    assert read(content, action=name).names.actions == ("fix", "wait")
    assert read(content, action=None).names.actions is None


@pytest.mark.parametrize("paid", ["age", "reward"])
def test_a_hidden_markov_models_log_may_have_further_columns(read, paid):
    with pytest.warns(UserWarning, match="Name one of note"):
        assert read(CLEAN.replace("action", "note").replace("reward", paid)).names.actions is None


@pytest.mark.parametrize(("usual", "slip"), [("yes", "Yes"), ("No", "no"), ("well", "well.")])
def test_a_slip_in_a_label_is_refused_with_an_option_for_each_reading(read, usual, slip):
    content = f"episode,step,action,observation\n1,0,a,{usual}\n1,1,A,{slip}\n1,2,a,{usual}\n"
    with pytest.raises(om.InputError, match=f"line 3.*also has '{usual}'.*--case ignore.*--case keep"):
        read(content)
    assert read(content, case="ignore").names[1:3] == (("a",), (usual,))
    assert set(read(content, case="keep").names.observations) == {usual, slip}
    assert set(read(content.replace(slip, usual)).names.actions) == {"a", "A"}


def test_one_word_in_two_spellings_is_one_label(read):
    composed, decomposed = "tr\u00e8s", "tre\u0300s"
    data = read(CLEAN.replace("bin10", composed).replace("bin2", decomposed))
    assert data.names.observations == om.Episodes.from_lists([[decomposed]]).names.observations == (composed,)


def test_numeric_columns_are_vectors_and_meet_a_model_by_name(read):
    content = "episode;step;Noise;heat\n1;0;0,5;20\n1;1;NA;21,5\n2;0;;\n"
    data = read(content, numeric=["heat", "noise"], action=None)
    np.testing.assert_array_equal(data.observations, [[[20, 0.5], [21.5, np.nan]], [[np.nan] * 2] * 2])
    model = om.GaussianPOMDP.from_probs([1], [[[1]]], [[0.5, 20]], [[1, 1]], column_names=["noise", "heat"])
    assert om.log_likelihood(model, data).tolist() == pytest.approx(
        [-(1.5**2 + 3 * np.log(2 * np.pi)) / 2, 0]
    )
    with pytest.raises(om.InputError, match="line 3: 'heat' is 'hot'"):
        read(content.replace("21,5", "hot"), numeric="heat,noise")
    with pytest.raises(om.InputError, match=r"no column 'hat' .* --numeric"):
        read(content, numeric="hat")


def test_plain_measurements_need_no_option(read):
    rows = "".join(f"0,{t},{np.sin(t)}\n" for t in range(50))
    np.testing.assert_allclose(
        read(f"episode,step,observation\n{rows}").observations[0, :, 0], np.sin(np.arange(50))
    )
    assert read("episode,step,observation_0,observation_1\n0,0,1.5,2\n").observations.tolist() == [[[1.5, 2]]]


TIMED = "episode,step,observation\na,{1},second\nb,{0},other\na,{0},first\n"


@pytest.mark.parametrize(
    "times",
    [
        ("2024-01-31", "2024-02-01"),
        ("2024-01-31 09:00", "2024-01-31T10:00:00.5"),
        ("2024-10-27 02:30:00+02:00", "2024-10-27 02:15:00+01:00"),
    ],
)
def test_times_order_the_steps(read, times):
    frame = pd.DataFrame({"episode": 0, "step": pd.to_datetime(times[::-1], format="ISO8601", utc=True)})
    for data in (
        read(TIMED.format(*times)),
        om.Episodes.from_frame(frame.assign(observation=["second", "first"])),
    ):
        assert [data.names.observations[at] for at in data.observations[0]] == ["first", "second"]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (("01/02/2024", "02/01/2024"), "line 2: .*--dates day-first .*--dates month-first"),
        (("13/02/2024", "02/14/2024"), "the other dates are"),
        (("01/02/2024", "2024-02-03"), "in one form"),
        (("23-12-31", "24-01-01"), "--dates day-first .*--dates year-first"),
        (("Dec-23", "Jan-24"), "dates with a year"),
        (("23:00", "01:00"), "dates with a year"),
        (("09:00", "2024-01-31"), "line 3: .*expected a date"),
        (("2024-02-30", "2024-01-31"), "line 3: .*expected a date"),
        (("2024-01-31 09:00Z", "2024-01-31 10:00"), "all with a zone or all without"),
        (("2024-01-31", "2024-01-31 00:00"), "line 4: .* twice, also at line 2"),
        (("2024-01-31", ""), "line 2: 'step' is empty"),
    ],
)
def test_times_that_give_no_order_are_refused(read, times, message):
    with pytest.raises(om.InputError, match=message):
        read(TIMED.format(*times))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_text_is_read_in_the_encodings_that_excel_writes(read, encoding):
    content = CLEAN.replace("observation", "Geräusch").replace("bin2", "très “fort” €")
    data = read(content.encode(encoding), observation="Geräusch")
    assert data.names.observations == ("bin10", "très “fort” €")


@pytest.mark.parametrize(("suffix", "module"), [(".gz", gzip), (".BZ2", bz2), (".xz", lzma)])
def test_a_compressed_log_is_read_if_it_is_whole(read, tmp_path, suffix, module):
    (path := tmp_path / f"log.csv{suffix}").write_bytes(module.compress(CLEAN.encode("utf-16")))
    assert eqx.tree_equal(om.read_log(path), read(CLEAN))
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(om.InputError, match="cannot be read"):
        om.read_log(path)


def test_an_archive_must_hold_one_log(read, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "log.zip", "w") as archive:
        for name, content in (("logs/", ""), ("__MACOSX/._a.csv", "?"), ("logs/a.csv", CLEAN)):
            archive.writestr(name, content)
    assert eqx.tree_equal(om.read_log(path), read(CLEAN))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("logs/b.csv", CLEAN)
    with pytest.raises(om.InputError, match="holds 2 files"):
        om.read_log(path)


def test_a_workbook_is_read_from_the_sheet_with_the_log(read, tmp_path):
    frame, path = pd.read_csv(io.StringIO(CLEAN)), tmp_path / "log.xlsx"
    frame["step"] = pd.Timestamp("2023-12-31") + pd.to_timedelta(frame["step"], "D")

    def write(**sheets):
        with pd.ExcelWriter(path, engine="xlsxwriter") as book:
            for name, sheet in sheets.items():
                sheet.to_excel(book, sheet_name=name, index=False, startrow=2, startcol=1)

    write(notes=pd.DataFrame({"episode": ["a pump"]}), pumps=frame)
    assert eqx.tree_equal(om.read_log(path), read(CLEAN))
    write(early=frame, late=frame.assign(weight=[3, 4, 3, 1]))
    with pytest.raises(om.InputError, match=r"'early' and 'late' both hold a log.*--sheet"):
        om.read_log(path)
    assert eqx.tree_equal(om.read_log(path, sheet="early"), read(CLEAN))
    with pytest.raises(om.InputError, match="sheet 'late', row 5: 'weight'"):
        om.read_log(path, sheet="late")


def test_lines_are_counted_through_cells_with_line_breaks(read):
    with pytest.raises(om.InputError, match="line 6: 'step' is 'x'"):
        read('episode,step,observation,note\n1,0,a,"one,\ntwo\nthree"\n\n1,x,a,\n', action=None)


def test_a_quote_mark_that_is_never_closed_is_found_in_a_large_file(read):
    with pytest.raises(om.InputError, match="line 3: a quote mark"):
        read('episode,observation\n1,a\n1,"a\n' + "1,a\n" * 10**6, step=None)
