"""Defaults that the command's help shows, and so must be read without loading JAX."""

AUTO = "auto"  # in place of a number of states
LEARNER = "information_directed"
PLANNING_SECONDS = 10.0
VARIANCE_FLOOR = 1e-5
