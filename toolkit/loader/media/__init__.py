"""Videos, frame folders and images as sources of RGB frames."""
