"""How big each container should be. No I/O, no clock."""
