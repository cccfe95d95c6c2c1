"""A cluster with its history: live, from files or as a snapshot."""
