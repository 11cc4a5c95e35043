"""Pictures and maps of a density."""
