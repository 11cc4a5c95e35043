"""Sums of unit-bandwidth Gaussians, each with a bound on its error."""
