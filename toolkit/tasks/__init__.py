"""What a command does: train, test, check, predict, export and serve."""
