"""What `scan` prints."""
