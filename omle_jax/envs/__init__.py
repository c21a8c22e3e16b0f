"""Things that answer actions."""
