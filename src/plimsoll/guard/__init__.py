"""What to do when a node runs hot."""
