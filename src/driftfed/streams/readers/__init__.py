"""Readers that turn files and frames into one table, whose rows can be traced back to their lines."""
