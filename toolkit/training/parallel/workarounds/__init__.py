"""One module for each fault of Paddle's engines, with its reason and the versions that have it."""
