"""Layers that turn features into class scores."""
