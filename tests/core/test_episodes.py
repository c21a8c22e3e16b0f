import jax
import numpy as np
import pytest

import omle_jax as om

Episodes = om.Episodes


def test_lists_and_arrays_give_the_same_episodes():
    listed = Episodes.from_lists([[0, None, 1], [1]], [[0, 1], []], rewards=[[1.5, 2], []])
    # Whatever lies past an episode's length is ignored, however wrong.
    arrayed = Episodes.from_arrays(
        [[0, -1, 1], [1, 99, -7]], [[0, 1], [-3, 5]], lengths=[2, 0], rewards=[[1.5, 2], [np.nan, 3]]
    )
    jax.tree.map(np.testing.assert_array_equal, listed, arrayed)
    assert listed.observations.tolist() == [[0, -1, 1], [1, -1, -1]]
    assert listed.lengths.tolist() == [2, 0]


@pytest.mark.parametrize("build", [Episodes.from_lists, Episodes.from_arrays])
def test_equal_counts_are_refused_with_both_readings(build):
    with pytest.raises(ValueError, match=r"came after its action.*came before its action"):
        build([[0, 1]], [[0, 1]])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"observations": [[0, -2]]}, r"observations\[0, 1\] is -2"),
        ({"observations": [[0, 0.5]]}, r"observations\[0, 1\] is 0.5"),
        ({"observations": [[0, np.nan]]}, r"observations\[0, 1\] is nan"),
        ({"observations": [[0, 2**40]]}, r"observations\[0, 1\]"),
        ({"observations": [["a", "b"]]}, "numbers only"),
        ({"observations": [0, 1]}, "shape"),
        ({"actions": [[-1]]}, r"actions\[0, 0\] is -1"),
        ({"weights": [-1]}, r"weights\[0\] is -1"),
        ({"rewards": [[np.inf]]}, "finite"),
        ({"rewards": [[1e39]]}, "the limit"),
        ({"weights": [1e39]}, "from 0 to 1e"),
        ({"rewards": [[1, 2]]}, r"rewards must have shape \[1, 1\]"),
        ({"lengths": [2]}, "a length counts actions"),
    ],
)
def test_bad_values_are_named_with_their_place(fields, message):
    with pytest.raises(om.InputError, match=message):
        Episodes.from_arrays(**{"observations": [[0, 1]], "actions": [[0]], **fields})


def test_masked_is_missing():
    seen = np.ma.array([[0, 7, 1]], np.uint8, mask=[[0, 1, 0]])
    for data in (
        Episodes.from_arrays(seen),
        Episodes.from_arrays(list(seen)),
        Episodes.from_lists(seen),
    ):
        assert data.observations.tolist() == [[0, -1, 1]]
    for build in (Episodes.from_arrays, Episodes.from_lists):
        np.testing.assert_array_equal(build(seen[..., None]).observations, [[[0], [np.nan], [1]]])
    for name in ("actions", "rewards"):
        with pytest.raises(om.InputError, match=name):
            Episodes.from_arrays(seen, **{name: seen[:, :2]})
        assert Episodes.from_arrays(seen, lengths=[1], **{name: seen[:, :2]}).lengths == 1
