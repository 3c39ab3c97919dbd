"""Counts that merge exactly across batches, views and ranks."""
