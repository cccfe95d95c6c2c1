"""The files of a patch folder: how each is written, and how an earlier one is read."""
