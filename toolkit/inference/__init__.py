"""One engine over weights and exports: views to scores, and scores to metrics or answers."""
