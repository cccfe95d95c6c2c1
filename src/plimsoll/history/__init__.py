"""Usage from Prometheus and from files."""
