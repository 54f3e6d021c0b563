"""The metrics of each run, and the ranking of strategies with intervals over seeds."""
