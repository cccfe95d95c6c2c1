"""How many more replicas fit, and where. No I/O, no clock."""
