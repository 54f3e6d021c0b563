"""Results in words, tables, figures and one HTML page."""
