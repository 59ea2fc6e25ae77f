"""Logistic regression and GLMs on rows that come a block at a time, by Newton's method."""
