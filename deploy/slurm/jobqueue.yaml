# Defaults for `--cluster slurm`. Copy this to ~/.config/dask/daskboot.yaml and fit it to your site.
# Options on the command line take precedence.
jobqueue:
  slurm:
    cores: 8                # for each job, which runs a worker process on each
    memory: 32GB            # for each job
    walltime: "02:00:00"    # in quotes, or YAML reads a number
    # queue: compute
    # account: my-project
    # interface: ib0                          # the network between the login node and the others
    # local-directory: $TMPDIR                # a disk in the node, for what a worker spills
    # shared-temp-directory: /scratch/$USER   # for the run's TLS key; by default the current folder
    # log-directory: /scratch/$USER/logs      # to keep the jobs' logs after the run
    # job-extra-directives: ["--qos=long"]
    # job-script-prologue: ["module load python"]
