"""Plimsoll's recommender: pure functions over arrays that have a row for each container.

`state.observe` takes samples, `trials.advance` learns from them, and `decision.decide` gives requests.
"""
