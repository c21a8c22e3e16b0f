"""Whatever is written is read back, and a log has as many steps as rows."""

import csv
import gzip
import io

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import omle_jax as om
from omle_jax.core.labels import label_of
from omle_jax.io.yaml_text import as_yaml, composed, value_of

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
WORDS = st.sampled_from(["ill", "très bien", "a,b", "c;d", 'say "x"', "=1+1", "two\nlines", "V10", "€"])
STEP = st.tuples(WORDS, st.none() | WORDS, st.integers(-9999, 9999).map(lambda cents: cents / 4))
EPISODES = st.lists(st.lists(STEP, min_size=1, max_size=4), min_size=1, max_size=4)
CLOCKS = [str, lambda day: str(np.datetime64("2023-12-30") + day), lambda day: f"{day + 13}/1/2024"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


@seeded
@given(
    episodes=EPISODES.filter(lambda episodes: episodes[0][0][1]),
    order=st.sampled_from(["action-first", "observation-first"]),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
    suffix=st.sampled_from([".csv", ".csv.gz"]),
    clock=st.sampled_from(CLOCKS),
    random=st.randoms(use_true_random=False),
)
def test_every_row_of_a_log_is_read_as_written(
    folder, episodes, order, delimiter, quoting, encoding, suffix, clock, random
):
    rows = [
        (number, clock(number + at), action, label, str(paid).replace(".", ",") if delimiter == ";" else paid)
        for number, steps in enumerate(episodes)
        for at, (action, label, paid) in enumerate(steps)
    ]
    random.shuffle(rows)
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting)
    writer.writerows([("episode", "step", "action", "observation", "reward"), *rows])
    content = text.getvalue().encode(encoding)
    (path := folder / f"log{suffix}").write_bytes(gzip.compress(content) if suffix != ".csv" else content)

    data = jax.device_get(om.read_log(path, order=order))
    labels, shift = [*data.names.observations, None], order == "action-first"
    assert episodes == [
        [(data.names.actions[a], labels[seen[t + shift]], paid[t]) for t, a in enumerate(taken) if a >= 0]
        for taken, seen, paid in zip(data.actions, data.observations, data.rewards, strict=True)
    ]


@seeded
@given(
    notes=st.lists(st.text("ab\"' ", max_size=4), min_size=2, max_size=6),
    labels=st.lists(st.sampled_from(["x", "y", "", "NA"]), min_size=6, max_size=6),
    delimiter=st.sampled_from(",\t"),
    note_at=st.integers(0, 2),
    episode=st.sampled_from(["episode", None]),
)
def test_rows_in_equal_rows_out_whatever_is_typed_beside_them(
    folder, notes, labels, delimiter, note_at, episode
):
    rows = [["episode", "observation"], *(["1", label] for label in ["x", *labels][: len(notes)])]
    for row, note in zip(rows, ["note", *notes], strict=True):
        row.insert(note_at, note)
    (path := folder / "typed.csv").write_text("\n".join(map(delimiter.join, rows)))
    columns = {"episode": episode, "step": None, "action": None}
    try:
        data = om.read_log(path, **columns)
    except om.InputError as error:
        assert "--quotes literal" in str(error)
        data = om.read_log(path, **columns, quotes="literal")
    assert data.observations.shape == (1, len(notes))


@settings(seeded, max_examples=20)
@given(
    names=st.lists(st.text(min_size=1, max_size=4), min_size=2, max_size=2, unique_by=label_of),
    weights=st.lists(st.integers(0, 9), min_size=8, max_size=8),
    rewards=st.lists(st.floats(-(2.0**40), 2.0**40, width=32, allow_subnormal=False), min_size=4, max_size=4),
)
def test_a_model_survives_its_file(folder, names, weights, rewards):
    table = np.reshape(weights, (2, 2, 2)) + np.eye(2)
    table /= table.sum(-1, keepdims=True)
    model = om.POMDP.from_probs(
        table[0, 0], table, table[::-1], state_reward=np.reshape(rewards, (2, 2)), action_names=names
    )
    om.write_pomdp(model, folder / "model.pomdp")
    found = om.read_pomdp(folder / "model.pomdp")
    assert (found.names, found.state_reward.tolist()) == (model.names, model.state_reward.tolist())
    for name in ("start", "transition", "emission"):
        np.testing.assert_allclose(getattr(found, name), getattr(model, name), atol=1e-6)


@settings(seeded, max_examples=200)
@given(st.text("0189.:_e-x", max_size=5) | st.integers() | st.floats(allow_nan=False))
def test_a_config_s_value_survives_its_file(value):
    found = value_of(composed(as_yaml({"key": value}), ""), "")["key"]
    assert (found, type(found)) == (value, type(value))


def test_numbers_in_a_config_are_decimal():
    found = value_of(composed("[0100, 007, 010, 08, -012, 1_000, 0x10, 1e-3, 1:30, '010']", ""), "")
    assert found == [100, 7, 10, 8, -12, 1000, 16, 0.001, "1:30", "010"]
