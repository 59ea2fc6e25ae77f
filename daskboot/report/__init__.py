"""Text, plots and HTML, made from the dicts of `to_dict()` and from plain tables."""
