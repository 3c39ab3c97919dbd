"""--export: a trained model as a graph that runs without its Python classes."""
