"""The functions and classes that users call: comparing, predicting, updating, and reading experiment files."""
