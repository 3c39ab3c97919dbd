"""Weight files: their formats, where they come from, and how they enter a model."""
