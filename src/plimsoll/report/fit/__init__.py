"""What `fit` prints."""
