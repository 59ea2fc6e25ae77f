"""What can stand around a model, written once for every engine."""
