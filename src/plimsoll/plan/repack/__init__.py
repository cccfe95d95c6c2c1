"""Which nodes can be emptied."""
