"""Configs, runs, and regret against the truth."""
