"""`python -m daskboot.cluster.size` prints the variables with which daskboot tunes a cluster, as lines of shell."""

from daskboot.launch.settings import exports

if __name__ == "__main__":
    print(*exports(), sep="\n")
