"""The operator and the agent under faults, while their inputs keep changing."""
