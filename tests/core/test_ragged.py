import jax
import numpy as np
import pandas as pd
import pytest

import omle_jax as om
from omle_jax.core import steps
from omle_jax.core.ragged import group_numbers, in_pieces, is_ragged
from tests.oracles import model_m

RNG = np.random.default_rng(0)
LENGTHS = [2, 0, 40, 1, 2, 33, 2, 2, 1, 2, 2, 1]
LISTS = {
    "observations": [RNG.integers(2, size=n + 1).tolist() for n in LENGTHS],
    "actions": [RNG.integers(2, size=n).tolist() for n in LENGTHS],
    "rewards": [RNG.integers(3, size=n).tolist() for n in LENGTHS],
    "weights": np.arange(1.0, 13),
}
PLAIN = om.Episodes.from_lists(**LISTS)


@pytest.fixture
def ragged(monkeypatch):
    monkeypatch.setattr(steps, "_FREE_PADDING", 0)
    data = om.Episodes.from_lists(**LISTS)
    assert is_ragged(data)
    return data


def test_the_attributes_are_those_of_a_rectangle(ragged, tmp_path):
    om.save(ragged, tmp_path / "log.safetensors")
    for data in (ragged, om.load(tmp_path / "log.safetensors")):
        for name in ("observations", "actions", "rewards", "weights", "terminated", "lengths", "horizon"):
            np.testing.assert_array_equal(getattr(data, name), getattr(PLAIN, name))
        assert data.to_frame().equals(PLAIN.to_frame())
    assert isinstance(ragged, om.Episodes) and (ragged.dimensions, ragged.states) == (None, None)
    np.testing.assert_array_equal(ragged[[5, 0, 2, 0]].observations, PLAIN[[5, 0, 2, 0]].observations)
    np.testing.assert_array_equal(ragged[3].actions, PLAIN[3].actions[:, :2])


def test_the_pieces_hold_every_step_once(ragged):
    def totals(data):
        return [
            data.weights @ np.sum(each, axis=1)
            for each in (data.observations == 1, data.actions == 0, data.rewards)
        ]

    assert totals(in_pieces(ragged)) == totals(PLAIN)


@pytest.mark.parametrize("function", [om.log_likelihood, om.beliefs, om.decode, jax.jit(om.log_likelihood)])
def test_results_come_in_the_order_of_the_episodes(ragged, function):
    np.testing.assert_allclose(function(model_m(), ragged), function(model_m(), PLAIN), rtol=1e-5)


def test_only_an_error_that_counts_episodes_says_in_which_group(ragged):
    narrow = om.POMDP.from_probs([1], np.ones((2, 1, 1)), [[1]])
    with pytest.raises(
        om.InputError, match=r"^among the episodes that are padded to \d+ actions, observations\["
    ):
        om.log_likelihood(narrow, ragged)
    brief = om.POMDP.from_probs([1], np.ones((3, 2, 1, 1)), np.full((4, 1, 2), 0.5), stationary=False)
    with pytest.raises(om.InputError, match=r"^the longest episode has"):
        om.log_likelihood(brief, ragged)


@pytest.mark.parametrize("padding", [0, 2**23])
@pytest.mark.parametrize("column", ["observation", "action", "test"])
def test_an_unknown_label_names_its_row(monkeypatch, padding, column):
    monkeypatch.setattr(steps, "_FREE_PADDING", padding)
    rows = [
        (f"p{at}", 2000 + t, "go" if t else None, "a") for at, n in enumerate(LENGTHS) for t in range(n + 1)
    ]
    log = pd.DataFrame(rows, columns=["episode", "step", "action", "observation"])
    model, columns = (
        om.POMDP.from_probs([1], [[[1]]], [[1]], observation_names=["a"], action_names=["go"]),
        {},
    )
    if column == "test":
        log, columns = (
            log.rename(columns={"observation": "test"}).assign(n=1),
            {"observation": "test", "counts": "n"},
        )
        parts = {"test": om.parts.categorical([[1]], ["a"]), "n": om.parts.poisson([1])}
        model = om.MixedPOMDP.from_probs([1], [[[1]]], parts, action_names=["go"])
    log.loc[(log.episode == "p5") & (log.step == 2007), column] = "odd"
    with pytest.raises(om.InputError, match=r"^episode 'p5', step 2007: .*the model has no \w+ 'odd'"):
        om.decode_rows(model, om.Episodes.from_frame(log, **columns))


def test_a_fit_counts_every_group(ragged):
    init = om.POMDP.from_probs([0.5, 0.5], np.ones((2, 2, 2)) / 2, np.eye(2))
    fit, counts = om.fit(ragged, init=init, key=jax.random.key(0), restarts=0), np.zeros((2, 2, 2))
    for seen, taken, weight in zip(*map(LISTS.get, ("observations", "actions", "weights")), strict=True):
        np.add.at(counts, (np.array(taken, int), np.array(seen[:-1], int), np.array(seen[1:], int)), weight)
    np.testing.assert_allclose(fit.model.transition, counts / counts.sum(2, keepdims=True), atol=1e-3)
    assert fit.log_likelihood == pytest.approx(
        float(PLAIN.weights @ om.log_likelihood(fit.model, PLAIN)), rel=1e-5
    )


def test_memory_follows_the_rows():
    lengths = np.append(np.full(100_000, 3), 50_000)
    episodes = np.repeat(np.arange(len(lengths)), lengths)
    data = om.Episodes.from_frame({"episode": episodes, "observation": episodes % 2}, step=None)
    assert sum(leaf.nbytes for leaf in jax.tree.leaves(data)) < 16 * lengths.sum()
    assert (len(data), data.horizon, data[-1].observations.shape, data.ids[-1]) == (
        100_001,
        49_999,
        (1, 50_000),
        100_000,
    )
    with pytest.raises(om.InputError, match="index the episodes first"):
        data.observations  # noqa: B018


def test_a_heavy_tail_is_padded_to_little_more_than_twice_its_steps():
    lengths = np.random.default_rng(0).pareto(1, 100_000).astype(int)
    numbers = group_numbers(lengths, 0)
    cells = sum(np.sum(numbers == at) * (lengths[numbers == at].max() + 1) for at in set(numbers))
    assert cells < 3 * np.sum(lengths + 1)
