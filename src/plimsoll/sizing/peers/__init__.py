"""Reimplementations of the tools that Plimsoll is compared with."""
