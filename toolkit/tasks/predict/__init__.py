"""--predict and `Predictor`: class probabilities for new videos and images."""
