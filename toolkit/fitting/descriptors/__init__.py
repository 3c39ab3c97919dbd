"""Ways to turn a clip into a few vectors, with no training."""
