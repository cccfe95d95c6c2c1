"""What each strategy would have done on a fleet's own history, and how that would have gone."""
