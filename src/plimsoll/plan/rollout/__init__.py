"""Taking a workload from one size to another, one pod first, and back if that hurts."""
