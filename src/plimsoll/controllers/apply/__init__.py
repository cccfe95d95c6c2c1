"""`operator --apply`: changing pods."""
