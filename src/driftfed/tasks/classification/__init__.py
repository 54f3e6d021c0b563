"""Classification: a probability for each class, trained on cross-entropy."""
