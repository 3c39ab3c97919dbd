"""Lists and folders to samples, frames and batches."""
