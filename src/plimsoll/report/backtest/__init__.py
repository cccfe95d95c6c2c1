"""What `backtest` prints."""
