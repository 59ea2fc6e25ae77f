# From the top of the repository:
#   docker build -f deploy/Dockerfile -t IMAGE .
# PACKAGES adds your model's libraries, or pins versions:
#   --build-arg PYTHON=3.13 --build-arg PACKAGES="scikit-learn==1.9.1 lightgbm"
# BASE names another image to start from: a Debian or Ubuntu with `python` and pip.
ARG PYTHON=3.12
ARG BASE=python:${PYTHON}-slim
FROM ${BASE}
ARG PACKAGES=""

# LightGBM links against it.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*

WORKDIR /src
COPY pyproject.toml README.md LICENSE ./
COPY daskboot daskboot
RUN python -m pip install --no-cache-dir ".[dashboard]" $PACKAGES

# Compile the engines now, beside the installed package. A node with another kind of processor compiles its own.
RUN python -I -m daskboot.precompile

# The user has no home of its own, and any further compiled code goes under HOME.
USER 10001:10001
ENV HOME=/tmp
WORKDIR /tmp
CMD ["daskboot", "--help"]
