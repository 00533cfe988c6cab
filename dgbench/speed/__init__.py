"""Ways to run a plain network faster. Each wraps a call and leaves the network as it is."""
