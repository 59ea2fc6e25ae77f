"""Reading CSV and TSV files: their dialect, their cells, and what the cells spell."""
