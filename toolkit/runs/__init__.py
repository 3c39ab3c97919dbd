"""The run folder, its checkpoints, and the description that travels with a model."""
