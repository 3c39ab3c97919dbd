"""Recognizers, backbones, heads, losses and weight files."""
