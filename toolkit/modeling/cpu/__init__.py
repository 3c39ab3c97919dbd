"""Fast eager layers on a CPU, on the oneDNN library that Paddle ships but uses only for inference."""
