"""What `quota` prints."""
