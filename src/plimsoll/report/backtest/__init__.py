"""A backtest for people, for programs and for spreadsheets."""
