"""Proved bounds on the largest difference between two densities."""
