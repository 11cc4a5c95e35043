"""The Gram-Schmidt walk, and the rounding and polish built around it."""
