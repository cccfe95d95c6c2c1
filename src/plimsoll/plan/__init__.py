"""Whatever combines sizing, capacity, quotas and the guard."""
