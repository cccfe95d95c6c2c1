"""Katalyst's vertical autoscaler, `v1alpha1`: its kinds, and what its controller computes."""
