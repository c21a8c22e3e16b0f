"""A log that can be read in two ways is refused, and each option in the message gives its reading."""

import numpy as np
import pandas as pd
import pytest

import omle_jax as om

HMM = {"episode": None, "step": None, "action": None}


def seen(data):
    """Each episode's observations, with an underscore for a missing one."""
    labels, lengths = [*data.names.observations, "_"], np.sum(np.asarray(data.actions) >= 0, axis=1)
    rows = zip(data.observations.tolist(), lengths, strict=True)
    return " | ".join(" ".join(labels[at] for at in row[: length + 1]) for row, length in rows)


def column(*cells):
    return "\n".join(["observation", *map(str, cells), ""])


def timed(*steps):
    return "\n".join(
        ["episode;step;observation", *(f"1;{at};{x}" for at, x in zip(steps, "abcdef", strict=False))]
    )


PIPE = 'episode,step,observation,note\n1,0,x,\n1,1,y,"5 inch pipe\n2,0,x,\n2,1,x,\n'
DITTO = 'episode\tstep\tnote\tobservation\n1\t0\tok\tx\n1\t1\t"\ty\n2\t0\t"\tx\n2\t1\tok\tx\n'
GAP = {"gaps": "missing"}, "a b _ c d", {"gaps": "ignore"}, "a b c d"
DOUBTS = [
    (PIPE, {"action": None}, 3, {"quotes": "literal"}, "x y | x x", {"quotes": "enclose"}, "x y"),
    (DITTO, {"action": None}, 3, {"quotes": "literal"}, "x y | x x", {"quotes": "enclose"}, "x x | x"),
    (column(1, ".", 2), HMM, 3, {"missing": ["."]}, "1 _ 2", {"missing": []}, "1 . 2"),
    (column("a", "NA", "-"), HMM, 4, {"missing": ["-", "NA"]}, "a _ _", {"missing": ["NA"]}, "a _ -"),
    (column('"NA"', '"EU"'), HMM, 2, {"missing": ["NA"]}, "_ EU", {"missing": []}, "NA EU"),
    (column("a", "", "b"), HMM, 3, {"gaps": "missing"}, "a _ b", {"gaps": "ignore"}, "a b"),
    (timed(0, 1, 3, 4), {}, 4, *GAP),
    (
        f"{timed(0)}\n2;0;a\n3;2;b",
        {},
        4,
        {"gaps": "missing"},
        "a | a | _ _ b",
        {"gaps": "ignore"},
        "a | a | b",
    ),
    (timed("2024-02-27", "2024-02-28", "2024-03-01", "2024-03-02"), {}, 4, *GAP),
    (timed(20231230, 20231231, 20240102, 20240103), {}, 4, *GAP),
    (timed("Dec 2023", "Jan 2024", "Mar 2024", "Apr 2024"), {}, 4, *GAP),
    (timed("2023-01-31", "2023-02-28", "2023-04-30", "2023-05-31"), {}, 4, *GAP),
    (
        timed(*(1_700_000_000 + 3600 * hour + late for hour, late in ((0, 0), (1, 9), (3, 2), (4, 30)))),
        {},
        4,
        *GAP,
    ),
    (
        timed("01/02/2024", "02/01/2024"),
        {},
        2,
        {"dates": "day-first"},
        "b a",
        {"dates": "month-first"},
        "a b",
    ),
]


@pytest.mark.parametrize("case", DOUBTS)
def test_each_reading_of_an_ambiguous_log_has_its_option(read, case):
    content, given, line, *readings = case
    with pytest.raises(om.InputError, match=f"log.csv, line {line}: ") as refusal:
        read(content, **given)
    for option, expected in zip(readings[::2], readings[1::2], strict=True):
        ((name, value),) = option.items()
        assert f"--{name} " in str(refusal.value) and f"{name}={value!r}" in str(refusal.value)
        assert seen(read(content, **given, **option)) == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (column("a", "NA", "NA", "b", "NA"), "a _ _ b _"),
        (column("a", '""', "b"), "a _ b"),
        (column("YES", "NA", "NO"), "YES _ NO"),
        (column("+", "-"), "+ -"),
        (column("low", "average"), "low average"),
        ("day,observation\nMon,a\nTue,\nWed,b\n,\n", "a _ b"),
        (column(250, "250.0", "250.00", "V10"), "250 250.0 250.00 V10"),
        (column("1.0", 2, "dead"), "1 2 dead"),
        (column(3, "3.0", 4), "3 3 4"),
        (column(200, 404, 500, 503, 200, 404, 200, 200), "200 404 500 503 200 404 200 200"),
        (column(' "a, b"', '"a, b"'), "a, b a, b"),
        ("observation_0,observation_1\na,x\nNA,NA\n", "('a', 'x') _"),
    ],
)
def test_every_row_is_a_step_with_its_own_label(read, content, expected):
    assert seen(read(content, **HMM)) == expected


@pytest.mark.parametrize("gap", ["NA", None, np.nan])
def test_a_frame_keeps_its_missing_observations(gap):
    frame = pd.DataFrame({"other": object(), "observation": ["a", gap, gap, "b"]})
    assert seen(om.Episodes.from_frame(frame, **HMM)) == "a _ _ b"


@pytest.mark.parametrize(
    "steps",
    [
        ("12/30/2023", "12/31/2023", "1/1/2024"),
        ("30/12/23", "31/12/23", "01/01/24"),
        ("30.12.2023", "31.12.2023", "1.1.2024"),
        ("2024-1-5 9:00", "2024-1-5 10:00", "2024-1-5 11:00"),
        ("1/13/2024 11:00 AM", "1/13/2024 12:00 PM", "1/13/2024 1:00 PM"),
        ("Dec 2023", "Jan 2024", "Feb 2024"),
        ("31 Dec 2024", "1-Jan-25", "January 2, 2025"),
        ("2023-12", "2024-01", "2024-02"),
        (1703980800, 1704067200, 1704153600),
        (1703980800000, 1703980800250, 1703980800500),
        ("2024-01-01", "2024-01-05", "2024-02-17"),
        (1999, 2000, 2001),
    ],
)
def test_steps_as_people_write_them_give_the_order(read, steps):
    header, *rows = timed(*steps).split("\n")
    assert seen(read("\n".join([header, *rows[::-1]]))) == "a b c"


def test_each_episode_starts_at_its_own_first_step_unless_its_id_is_in_doubt(read):
    content = "episode,step,observation\nann,1,a\nann,2,b\nbob,3,c\nbob,4,d\n"
    assert seen(read(content)) == "a b | c d"
    with pytest.raises(om.InputError, match="If they are one episode"):
        read(content.replace("bob", "Ann"))


TRIAL = "episode,step,observation,action,reward,terminated\n1,0,ill,drug,-1,no\n1,1,well,rest,2,yes\n"


def test_a_row_may_hold_what_was_seen_and_then_what_was_done(read):
    with pytest.raises(om.InputError, match=r"line 2: .*--order action-first .*--order observation-first"):
        read(TRIAL)
    assert seen(read(TRIAL, order="action-first")) == "_ ill well"
    for data, expected in (
        (read(TRIAL, order="observation-first"), "ill well _"),
        (read(f"{TRIAL}1,2,ill,,,\n"), "ill well ill"),
    ):
        assert seen(data) == expected
        assert (data.actions.tolist(), data.rewards.tolist()) == ([[0, 1]], [[-1, 2]])
        assert data.terminated.tolist() == [True]


@pytest.mark.parametrize("rows", [5, 2000])
@pytest.mark.parametrize("decimals", [1, 2, 6])
def test_readings_are_measurements_whatever_their_rounding_and_number(read, rows, decimals):
    values = np.random.default_rng(0).normal(70, 5, rows).round(decimals)
    np.testing.assert_allclose(read(column(*values), **HMM).observations[0, :, 0], values, rtol=1e-6)


@pytest.mark.parametrize(
    "cells",
    [
        np.random.default_rng(0).normal(70, 5, 8).round(),
        np.random.default_rng(0).normal(70, 5, 2000).round(),
        [0.5, 1.5] * 9,
        [250.01, 401.9, 428.0, 401.1] * 9,
        ["250.0", "250.00", 401],
    ],
)
def test_numbers_that_could_be_codes_or_readings_are_named(read, cells):
    with pytest.raises(om.InputError, match=r"line 2: .*--numeric observation .*--labels observation"):
        read(column(*cells), **HMM)
    assert read(column(*cells), **HMM, numeric="observation").observations.shape == (1, len(cells), 1)
    assert len(read(column(*cells), **HMM, labels="observation").names.observations) == len(set(cells))


def test_codes_in_several_columns_are_one_label_or_a_vector(read):
    content = "episode,step,observation_0,observation_1\n1,0,0,2\n1,1,,\n1,2,1,0\n"
    with pytest.raises(om.InputError, match=r"--numeric observation_0 .*--labels observation_0"):
        read(content)
    assert seen(read(content, labels="observation_0,observation_1")) == "(0, 2) _ (1, 0)"
    assert read(content, numeric="observation_0,observation_1").observations.shape == (1, 3, 2)


def paying(delimiter, *rewards):
    rows = [("episode", "action", "observation", "reward"), *(("1", "a", "x", paid) for paid in rewards)]
    return "\n".join(map(delimiter.join, rows))


@pytest.mark.parametrize(
    ("content", "point", "comma"),
    [
        (paying(";", "1.250", "980"), 1.25, 1250),
        (paying("\t", "1.250", "980"), 1.25, 1250),
        (paying("\t", "1,250", "2,500"), 1250, 1.25),
        (paying(",", '"1,250"', "980"), 1250, 1.25),
    ],
)
def test_a_mark_that_could_stand_between_thousands_is_named(read, content, point, comma):
    with pytest.raises(om.InputError, match=r"line 2: .*--decimal .*--decimal "):
        read(content, step=None)
    for decimal, expected in (("point", point), ("comma", comma)):
        assert read(content, step=None, decimal=decimal).rewards[0, 0] == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (paying(",", "1.250", "980"), 1.25),
        (paying(";", "1.250", "0.5"), 1.25),
        (paying(";", "1,250", "980"), 1.25),
        (paying(";", "1.250", "0,5"), 1250),
        (paying(";", "1 250,5"), 1250.5),
        (paying(",", '"1,250"', "0.5"), 1250),
    ],
)
def test_a_column_s_other_numbers_settle_its_marks(read, content, expected):
    assert read(content, step=None).rewards[0, 0] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("episode,observation,done\n1,a,false\n1,b,true", "line 1: .*--terminated done .*terminated=None"),
        ("episode,observation,isTerminal\n1,a,0", "--terminated isTerminal"),
        ("episode,observation,reward_eur\n1,a,3", "--reward reward_eur"),
        ("episode,observation,reward\n1,a,1\n1,b,2\nTotal,,3", "line 4: .* a row of totals"),
        ("episode,observation,reward\n1,a,1\n2,b,2\nИтого,,3", "line 4: .* a row of totals"),
        ("episode,observation\n1,a\nepisode,observation\n2,a", "line 3: .* repeats the header"),
        ('episode,observation,note\n1,a,"5 inch\n2,b', "line 2: a quote mark"),
        ("episode,observation,note\n1,a,\n,,absent\n1,b,", "line 3: 'episode' is empty"),
        ("episode,action,observation,next_observation\n1,go,a,b", "--order observation-first"),
        ("episode,action,observation\n1,go,a\n1,,b", "line 3: .*--order observation-first"),
        ("episode,observation,action,reward\n1,a,go,0\n1,b,,1", "line 3: 'reward' is '1'"),
        ("episode,action,observation\n1,go,a\n1,null,b\n1,go,b", r"line 3: .*missing=\[\]"),
        ("episode,observation\n1,70.1\n1,<5\n1,68.2", "line 3: .*--labels"),
        (
            "episode,observation\n1,E4\n" + "".join(f"1,7{at % 50 / 10}\n" for at in range(200)),
            "line 2: .*--labels",
        ),
        ('episode,observation\n1,"3,4"\n1,"3,5"', "line 2: .*--labels"),
        ("episode,observation\n" + "".join(f"1,{at % 20}.5 kg\n" for at in range(99)), "move the unit"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*hidden Markov")
def test_what_would_be_misread_is_named(read, content, message):
    with pytest.raises(om.InputError, match=message):
        read(content, step=None)


def test_without_actions_a_reward_may_follow_its_row_s_observation(read):
    data = read("episode,observation,reward\n1,a,1\n1,b,2", step=None, order="observation-first")
    assert (seen(data), data.rewards.tolist()) == ("a b _", [[1, 2]])


def test_a_column_is_not_taken_for_what_it_only_sounds_like(read):
    data = read("episode,observation,terminal,Weight (kg)\n1,a,T2,70\n1,b,T5,71", step=None, action=None)
    assert (data.weights.tolist(), data.terminated.tolist()) == ([1], [False])
