"""From a table to a stream: the meaning of its columns, its clients and its steps."""
