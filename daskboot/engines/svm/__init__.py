"""Support vector classifiers, solved in compiled code."""
