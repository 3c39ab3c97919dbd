"""Devices, CPU tuning, process groups and files."""
