"""Folders, lists and databases to samples, and their splitting."""
