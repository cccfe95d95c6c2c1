"""What history would have done on a layout."""
