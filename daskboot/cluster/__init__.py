"""Starting clusters: on this machine, on a batch system, or on Kubernetes."""
