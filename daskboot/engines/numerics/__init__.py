"""The arithmetic that several engines share."""
