"""The networks, and the reading of surfaces from their output."""
