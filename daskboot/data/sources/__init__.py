"""A `Source` for each form in which users hold rows."""
