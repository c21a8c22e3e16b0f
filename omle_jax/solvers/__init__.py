"""Fitting, the confidence set, selectors and the loop."""
