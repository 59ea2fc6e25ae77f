"""The task graph for data larger than a worker's memory.

The rows are cut into blocks, and a stretch of replicates takes two passes over them. The first gathers what
the fits need, and merges it in a tree. The second predicts each block, adds to its sums, and writes them and
the rows' terms straight to storage. Workers hold a block at a time, and the client only figures.
"""
