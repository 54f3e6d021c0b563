"""Federated learning on data that drifts over time and differs between sites."""
