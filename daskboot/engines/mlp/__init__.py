"""Small neural networks, trained in one compiled loop."""
