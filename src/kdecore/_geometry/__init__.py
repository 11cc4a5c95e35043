"""Validation, whitening, lattice cells and spatial order."""
