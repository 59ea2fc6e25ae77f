"""A diagnosis in words, tables and plots. Each takes the figures of `Diagnosis.to_dict()`."""
