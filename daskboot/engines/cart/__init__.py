"""Growing decision trees from counts, for the tree and forest engines."""
