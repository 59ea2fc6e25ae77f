"""Clusters whose workers are jobs of SLURM, PBS, Grid Engine or LSF."""
