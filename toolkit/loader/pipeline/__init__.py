"""From a source of frames to a clip: ops describe the pixels, and the renderer makes them once."""
