"""Games that answer actions: known ones that are hidden from the learner, and simulators."""
