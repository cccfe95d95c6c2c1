"""Real servers on loopback, and a synthetic fleet to fill them with."""
