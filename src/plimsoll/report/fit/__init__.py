"""What fits, for people, for programs and for spreadsheets."""
