"""With states that show themselves, every constrained fit has a closed form in counts."""

import equinox as eqx
import jax
import numpy as np
import pytest

import omle_jax as om

KEY = jax.random.key(0)
COUNTS = np.array([[[5, 3, 2], [1, 1, 8], [0, 0, 0]], [[2, 6, 2], [4, 4, 0], [3, 0, 1]]])
ACTION, STATE, ARRIVAL = np.nonzero(COUNTS)
DATA = om.Episodes.from_arrays(np.stack([STATE, ARRIVAL], 1), ACTION[:, None], weights=COUNTS[COUNTS > 0])
INIT = om.POMDP.from_probs([0.2, 0.3, 0.5], np.full((2, 3, 3), 1 / 3), np.eye(3))


def shares(counts):
    return counts / np.sum(counts, axis=-1, keepdims=True)


def test_pins_ties_and_a_prior_give_their_closed_form(tmp_path):
    pinned = np.zeros((2, 3, 3), bool)
    pinned[1, 1, 0] = True
    held = {"start": True, "transition": pinned}
    tied = {"transition": [[0, -1, -1], [0, -1, -1]]}
    fit = om.fit(DATA, init=INIT, key=KEY, restarts=0, pinned=held, tied=tied, prior={"transition": 0.5})

    expected = shares(COUNTS + 0.5)
    expected[:, 0] = shares(COUNTS[:, 0].sum(0) + 1)
    expected[1, 1] = [1 / 3, *(2 / 3 * shares([4.5, 0.5]))]
    np.testing.assert_allclose(fit.model.transition, expected, atol=1e-4)
    np.testing.assert_allclose(fit.model.start, INIT.start, atol=1e-6)
    total = np.sum(COUNTS * np.log(expected * np.array([0.2, 0.3, 0.5])[:, None]))
    assert fit.log_likelihood == pytest.approx(total, abs=1e-3)
    assert fit.parameters == 9
    assert fit.bic == pytest.approx(9 * np.log(COUNTS.sum()) - 2 * total, abs=1e-2)
    assert fit.notes == ("unsupported by the data, which never visit them: transition[0, 2]",)

    om.save(fit, tmp_path / "fit")
    assert eqx.tree_equal(vars(om.load(tmp_path / "fit")), vars(fit))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pinned": {"transitions": True}}, "did you mean 'transition'"),
        ({"pinned": {"start": [True, False]}}, r"must fit the shape \[3\]"),
        ({"tied": {"emission": [0, 0, -1]}}, "differ in their zeros"),
        ({"prior": {"start": -1}}, "pseudo-counts start at 0"),
        ({"prior": 1, "init": om.worlds.Tiger()}, "write them into a pomdp"),
    ],
)
def test_bad_assumptions_are_refused(arguments, message):
    with pytest.raises(om.InputError, match=message):
        om.fit(DATA, **{"init": INIT, "key": KEY, **arguments})
