"""Support vector machines, solved in compiled code."""
