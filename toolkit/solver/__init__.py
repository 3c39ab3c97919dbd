"""Optimizers, learning-rate schedules and the multigrid plan."""
