"""Hugging Face models in our terms. Only `text_tower` loads Paddle."""
