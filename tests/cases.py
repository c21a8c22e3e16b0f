import pytest


def slow(*values):
    """A case that compiles anew, beside others that the default run has."""
    return pytest.param(*values, marks=pytest.mark.slow)
