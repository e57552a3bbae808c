"""Messages that leave for, or arrive from, another application."""
