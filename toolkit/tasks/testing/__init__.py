"""The parts of --test: its compiled fast path and its result files."""
