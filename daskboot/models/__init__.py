"""Understanding, copying and fitting the user's model."""
