import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

import omle_jax as om
from omle_jax.io import saved
from omle_jax.io.files import write_whole


def test_a_model_comes_back_exactly(reference, tmp_path, tolerance):
    model = om.POMDP.from_probs(**reference.given, action_names=["=1+1", 'gö "x"'])
    om.save(model, tmp_path / "model")
    assert eqx.tree_equal(om.load(tmp_path / "model"), model, typematch=True)


def test_a_policy_comes_back_exactly(tiger_file, tmp_path):
    policy = om.Policy.mixture(
        [om.plan(om.read_pomdp(tiger_file), 4, 0.9).policy, om.Policy.uniform(3, 4, discount=0.9)]
    )
    om.save(policy, tmp_path / "policy")
    assert eqx.tree_equal(om.load(tmp_path / "policy"), policy, typematch=True)


def test_a_custom_model_comes_back_as_its_class_or_as_its_tables(tmp_path):
    model = om.worlds.Tiger(jnp.array(1.5))
    om.save(model, tmp_path / "tiger")
    assert eqx.tree_equal(om.load(tmp_path / "tiger", like=om.worlds.Tiger()), model)
    assert eqx.tree_equal(om.load(tmp_path / "tiger"), model.pomdp())
    with pytest.raises(om.InputError, match="shapes of the saved Tiger"):
        om.load(tmp_path / "tiger", like=om.worlds.Tiger(jnp.zeros(2)))


class Scaled(eqx.Module):
    logit: jnp.ndarray
    scale: float = 1.0

    def pomdp(self):
        heads = 1 / (1 + jnp.exp(-self.scale * self.logit))
        return om.POMDP.from_probs([1], [[[1]]], [[1 - heads, heads]])


@pytest.mark.parametrize("like", [Scaled(jnp.zeros(())), om.worlds.Tiger()])
def test_like_may_not_turn_a_model_into_another(like, tmp_path):
    om.save(Scaled(jnp.ones(()), scale=3.0), tmp_path / "model")
    assert om.load(tmp_path / "model", like=Scaled(jnp.zeros(()), scale=3.0)).logit == 1
    with pytest.raises(om.InputError, match="builds another model than the saved Scaled"):
        om.load(tmp_path / "model", like=like)


def test_a_subclass_of_our_models_is_refused_by_name(tmp_path):
    class Mine(om.POMDP):
        pass

    with pytest.raises(om.InputError, match="such as Mine"):
        om.save(Mine.from_probs([1], [[[1]]], [[1]]), tmp_path / "model")


def test_episodes_keep_their_labels(tmp_path):
    data = om.Episodes.from_lists([["a", None], ["b"]], [["go"], []], rewards=[[0.5], []], terminated=[1, 0])
    om.save(data, tmp_path / "data")
    assert eqx.tree_equal(om.load(tmp_path / "data"), data, typematch=True)


def test_a_truncated_foreign_or_newer_file_is_refused(tmp_path, monkeypatch):
    path = tmp_path / "file"
    om.save(om.Policy.fixed([0]), path)
    for content in (
        path.read_bytes()[:-1],
        b"",
        b"states: 2",
        safetensors.numpy.save({"weights": np.ones(2)}),
    ):
        path.write_bytes(content)
        with pytest.raises(om.InputError, match="not a whole file"):
            om.load(path)
    path.unlink()
    with monkeypatch.context() as later:
        later.setattr(saved, "FORMAT_VERSION", 99)
        om.save(om.Policy.fixed([0]), path)
    with pytest.raises(om.InputError, match="version 99"):
        om.load(path)


def test_a_failed_write_leaves_the_earlier_file_whole(tmp_path):
    def full_disk():
        yield b"half"
        raise OSError(28, "No space left on device")

    om.save(om.Policy.fixed([1]), tmp_path / "policy")
    with pytest.raises(om.InputError, match="No space left"):
        write_whole(tmp_path / "policy", full_disk())
    assert om.load(tmp_path / "policy").horizon == 1
    assert [path.name for path in tmp_path.iterdir()] == ["policy"]


@pytest.mark.parametrize("name", ["model.pomdp", "log.CSV"])
def test_nothing_is_saved_under_another_format_s_name(tmp_path, name):
    with pytest.raises(om.InputError, match="see export"):
        om.save(om.worlds.riverswim(), tmp_path / name)
