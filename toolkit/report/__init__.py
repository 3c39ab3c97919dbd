"""Self-contained HTML reports of a training run and of a test."""
