"""The release, kept here so that a checkout runs without being installed."""

VERSION = "0.2.0.dev0"
