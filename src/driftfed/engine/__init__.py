"""The test-then-train loop, what it records, and the executors that share runs among processes."""
