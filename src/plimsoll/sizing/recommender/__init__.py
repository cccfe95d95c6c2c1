"""Plimsoll's recommender: pure functions over arrays that have a row for each container.

`state.observe` takes samples, `state.advance` closes hours, and `decision.decide` gives requests. No row
depends on another, so a container's request does not depend on which others are sized with it.
"""
