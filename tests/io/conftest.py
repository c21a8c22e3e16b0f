import pytest

import omle_jax as om


@pytest.fixture
def read(tmp_path):
    def read(content, **columns):
        (tmp_path / "log.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return om.read_log(tmp_path / "log.csv", **columns)

    return read
