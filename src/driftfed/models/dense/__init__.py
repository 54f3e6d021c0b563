"""The compiled trainer for linear models and MLPs."""
