"""Short model names, and the steps that a raw table needs."""
