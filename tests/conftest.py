import os

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["MPLBACKEND"] = "agg"
