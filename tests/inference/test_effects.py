import equinox as eqx
import jax
import numpy as np
import pytest
from scipy.special import softmax

import omle_jax as om
from omle_jax.core.labels import Names
from omle_jax.core.matching import matched
from omle_jax.core.spec import Spec
from omle_jax.core.variables import Variables
from omle_jax.inference.chunks import expected_counts
from omle_jax.inference.likelihood import prepared
from omle_jax.inference.tables import system_of
from tests.oracles import A, H, Reference, S, as_data

RNG = np.random.default_rng(0)
ON_START, ON_MOVES = RNG.normal(size=S), RNG.normal(size=(2, A, S, S))
REFERENCE = Reference.random((True, "by action, first", "distribution"))
EPISODES = REFERENCE.episodes(8)
AGE, DOSE = RNG.normal(50, 1, (8, H + 1)), RNG.normal(size=8)


def tilted(probs, shifts):
    with np.errstate(divide="ignore"):
        return softmax(np.log(probs) + shifts, axis=-1)


def own_reference(age, dose):
    """One episode's model, as one with tables for each step."""
    given = REFERENCE.given
    moves = [tilted(given["transition"], (x - 50) * ON_MOVES[0] + dose * ON_MOVES[1]) for x in age[1:]]
    by_step = {name: np.array([given[name]] * H) for name in ("emission", "reward_probs")}
    start = tilted(given["start"], (age[0] - 50) * ON_START)
    return Reference(given | by_step | {"start": start, "transition": np.array(moves), "stationary": False})


@pytest.fixture
def model(float64):
    moves = {"age": ON_MOVES[0], "dose": ON_MOVES[1]}
    return REFERENCE.model().with_effects({"age": ON_START}, moves, centre={"age": 50})


@pytest.fixture
def data(float64):
    return as_data(EPISODES).with_covariates({"dose": DOSE, "unused": list("abababab"), "age": AGE})


def test_likelihood_beliefs_paths_and_forecasts_equal_brute_force(model, data):
    found = om.log_likelihood(model, data), om.beliefs(model, data, smoothed=True), om.decode(model, data)
    ahead = om.forecast(model, data, actions=1).states[:, 0]
    for at, (log_prob, beliefs, path) in enumerate(zip(*found, strict=True)):
        own, steps = own_reference(AGE[at], DOSE[at]), len(EPISODES[at][0])
        joint = own.paths(*EPISODES[at])
        assert log_prob == pytest.approx(np.log(joint.sum()))
        assert joint[tuple(path[:steps])] == pytest.approx(joint.max())
        np.testing.assert_allclose(
            beliefs[:steps], [own.belief(t, *EPISODES[at]) for t in range(steps)], atol=1e-9
        )
        held = own_reference(np.full(H + 1, AGE[at, steps - 1]), DOSE[at]).table("transition", 0)
        np.testing.assert_allclose(ahead[at], beliefs[-1] @ held[1], atol=1e-9)


def test_the_counts_of_moves_are_the_posteriors(model, data):
    tables, own = prepared(system_of(model), data)
    counts = eqx.filter_jit(expected_counts)(tables, own, own.weights)[1]
    expected = np.zeros((A, S, S))
    for at, episode in enumerate(EPISODES):
        joint = own_reference(AGE[at], DOSE[at]).paths(*episode)
        for t, action in enumerate(episode[1]):
            expected[action] += np.moveaxis(joint, (t, t + 1), (0, 1)).reshape(S, S, -1).sum(2) / joint.sum()
    np.testing.assert_allclose(counts.transition[0], expected, atol=1e-9)


def test_a_plan_is_for_given_values(model, data):
    with pytest.raises(om.InputError, match="needs values for the model's covariates, age, dose"):
        om.plan(model, H)
    with pytest.raises(om.InputError, match="'dose' has none"):
        model.at({"age": 3})
    with pytest.raises(om.InputError, match="not read with covariates="):
        om.log_likelihood(model, as_data(EPISODES))
    given, own = model.at({"age": 51, "dose": -1}), own_reference(np.full(H + 1, 51), -1)
    assert om.plan(given, H).value == pytest.approx(own.optimum())
    np.testing.assert_allclose(om.log_likelihood(given, data), om.log_likelihood(model, data))
    assert om.log_likelihood(given, as_data(EPISODES))[0] == pytest.approx(
        np.log(own.paths(*EPISODES[0]).sum())
    )


def test_effects_are_reported_against_staying(model):
    found, possible = np.asarray(model.transition_effects["dose"]), REFERENCE.given["transition"] > 0
    stays = np.diagonal(possible, 0, 1, 2)[..., None]
    against = ON_MOVES[1] - np.diagonal(ON_MOVES[1], 0, 1, 2)[..., None]
    np.testing.assert_allclose(found * stays, against * stays * possible)


@pytest.mark.parametrize(
    ("values", "complaint"), [([1.0], "each of 8 episodes"), ([None] + [1] * 7, "of episode 0 is missing")]
)
def test_bad_covariates_are_named(values, complaint):
    with pytest.raises(om.InputError, match=complaint):
        as_data(EPISODES).with_covariates({"age": values})


def test_a_fit_of_effects_needs_covariates_and_padding_is_no_label(model):
    with pytest.raises(om.InputError, match="the episodes have none"):
        om.fit(as_data(EPISODES), init=model.at({"age": 51, "dose": 0}), key=jax.random.key(0))
    data = om.Episodes.from_lists([[0], [0], [0, 0]]).with_covariates({"sex": list("FMM")})[1:]
    known = Spec(1, 1, names=Names(covariates=Variables(("sex",), (("M", "X"),))))
    assert not matched(data, known).covariates.any()
