"""What a network is, and running it."""
