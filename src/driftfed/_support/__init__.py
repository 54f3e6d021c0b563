"""Helpers that know nothing of federated learning, one job to a file."""
