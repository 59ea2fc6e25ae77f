"""Commands for scripts that start their own cluster."""
