"""The test-then-train loop, what it records, and the folder that stores it."""
