"""File formats and saved objects."""
