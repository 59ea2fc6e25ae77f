"""The public verbs, in `verbs.py`. `running.py` has the steps that they all take."""
