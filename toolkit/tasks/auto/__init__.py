"""Training from class folders with no config."""
