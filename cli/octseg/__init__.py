"""The octseg command. No algorithm lives here."""
