"""Compilation, vector instructions, threads and progress. Nothing here knows of densities."""
