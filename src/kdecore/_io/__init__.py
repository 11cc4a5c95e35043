"""Tables in, coreset files out."""
