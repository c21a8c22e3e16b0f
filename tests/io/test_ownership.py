"""Nothing replaces a user's file, and what replaces ours keeps its mode and its links."""

import os

import numpy as np
import pytest
import safetensors.numpy

import omle_jax as om

POLICY = om.Policy.fixed([0])


def write(path):
    if path.suffix in (".pomdp", ".txt"):
        om.export(om.POMDP.from_probs([1], [[[1]]], [[1]]), path)
    else:
        (om.export if path.suffix in (".json", ".dot", ".png", ".svg", ".pdf") else om.save)(POLICY, path)


@pytest.mark.parametrize(
    "suffix", ["", ".safetensors", ".md", ".py", ".json", ".dot", ".pomdp", ".txt", ".png", ".svg", ".pdf"]
)
def test_only_our_own_files_are_replaced(tmp_path, suffix):
    write(path := tmp_path / f"file{suffix}")
    write(path)
    for theirs in (b"start\nMy notes on omle-jax\n", safetensors.numpy.save({"weights": np.ones(2)})):
        path.write_bytes(theirs)
        with pytest.raises(om.InputError, match="this file exists"):
            write(path)
        assert path.read_bytes() == theirs


@pytest.mark.skipif(os.name != "posix", reason="modes and links")
@pytest.mark.parametrize("name", ["policy", "policy.json", "model.pomdp"])
def test_modes_are_kept_and_links_followed(tmp_path, name):
    (target := tmp_path / "target").touch()
    target.chmod(0o640)
    (link := tmp_path / name).symlink_to(target)
    write(link)
    assert link.is_symlink() and target.stat().st_size > 0 and target.stat().st_mode & 0o777 == 0o640
    target.chmod(0o444)
    with pytest.raises(om.InputError, match="read-only"):
        write(link)
    assert sorted(tmp_path.iterdir()) == [link, target]
