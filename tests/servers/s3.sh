#!/usr/bin/env bash
# Run an S3 server (SeaweedFS) in the foreground, on loopback or on S3_HOST. It checks signatures against
# AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. `weed` comes from the conda-forge package seaweedfs.
#
#   s3.sh FOLDER PORT...      eight free ports, the first of which is the S3 endpoint
set -euo pipefail
cd "$1"
mkdir -p store

printf '{"identities": [{"name": "tests", "credentials": [{"accessKey": "%s", "secretKey": "%s"}], "actions": ["Admin"]}]}' \
  "$AWS_ACCESS_KEY_ID" "$AWS_SECRET_ACCESS_KEY" > identities.json

exec weed server -dir=store -ip="${S3_HOST:-127.0.0.1}" -ip.bind="${S3_HOST:-127.0.0.1}" \
  -s3 -s3.config=identities.json -s3.port="$2" -s3.port.grpc="$3" -s3.port.iceberg=0 -s3.localSocket=s3.sock \
  -master.port="$4" -master.port.grpc="$5" -master.peers=none -master.telemetry=false -master.volumeSizeLimitMB=128 \
  -volume.port="$6" -volume.port.grpc="$7" -volume.max=64 \
  -filer.port="$8" -filer.port.grpc="$9" -filer.localSocket=filer.sock
