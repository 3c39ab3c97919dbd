"""Models that are solved for in one pass over the data, as with no config."""
