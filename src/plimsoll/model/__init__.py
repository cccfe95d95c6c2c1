"""Kubernetes objects and usage as plain values. No I/O, no clock."""
