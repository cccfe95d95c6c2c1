"""What every long-running service shares: logs, probes, metrics and shutdown."""
