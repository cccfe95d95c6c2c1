"""Quotas that follow groups of nodes."""
