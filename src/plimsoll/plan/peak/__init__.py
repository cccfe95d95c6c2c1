"""The most pods that each workload runs at once, and the extra pods that a plan keeps room for."""
