"""`plimsoll agent`: the loop that guards one node."""
