"""Inputs in pieces: files larger than memory, streams, and Dask."""
