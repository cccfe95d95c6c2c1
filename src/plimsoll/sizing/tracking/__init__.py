"""Sizing that never stops: what is remembered of each workload, and the figures that follow from it."""
