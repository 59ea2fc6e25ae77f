#!/usr/bin/env bash
# Builds the disk of a Kubernetes node that holds the image of deploy/Dockerfile. No registry is asked for anything.
#
#   tests/vm/build.sh FOLDER
#
# Run it as root on Debian 12, with micromamba on PATH and daskboot's Python environment active. A second call
# rebuilds only daskboot's image and the disk, as is needed after any change to daskboot.
# All of this is done outside the guest, where it is many times faster.
set -euo pipefail
mkdir -p "$1"
folder=$(realpath "$1")
cd "$(dirname "$0")/../.."
export DEBIAN_FRONTEND=noninteractive
export BUILDAH_ISOLATION=chroot  # needs no container runtime on this machine

# Both mount things. A mount namespace keeps an interrupted build from leaving its mounts on this machine.
buildah() {
  unshare --mount buildah --root "$folder/images" --runroot "$folder/images-state" "$@"
}
debootstrap() {
  unshare --mount debootstrap --variant=minbase "$@"
}

install_tools() {
  apt-get update -q
  apt-get install -qy --no-install-recommends buildah debootstrap e2fsprogs iproute2 openssl qemu-system-x86
  micromamba create -qy -p "$folder/tools" -c conda-forge \
    coredns etcd seaweedfs kubernetes-{client,node,server}=1.34
}

# In place of python:3.11-slim.
build_base_image() {
  debootstrap --include=python3-venv bookworm "$folder/base"
  chroot "$folder/base" python3 -m venv /usr/local
  local container
  container=$(buildah from scratch)
  buildah add "$container" "$folder/base" /
  # The guest has another processor than this machine, and would take minutes to compile the engines again.
  buildah config --env NUMBA_CPU_NAME=generic "$container"
  buildah config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin "$container"
  buildah commit --rm "$container" base
}

# pip is given this machine's certificates, in case it reaches PyPI through a proxy.
build_daskboot_image() {
  local version certificates=/etc/ssl/certs/ca-certificates.crt
  version=$(python -c 'import sklearn; print(sklearn.__version__)')
  printf '[global]\ncert = %s\n' $certificates > "$folder/pip.conf"
  buildah build -f deploy/Dockerfile -t daskboot:1 \
    --build-arg BASE=localhost/base --build-arg PACKAGES="scikit-learn==$version" \
    --volume "$folder/pip.conf:/etc/pip.conf:ro" --volume $certificates:$certificates:ro .
}

build_node() {
  debootstrap --include=catatonit,containerd,containernetworking-plugins,iproute2,iptables bookworm "$folder/node"
  chroot "$folder/node" apt-get install -qy --no-install-recommends linux-image-amd64
  cp "$folder"/tools/bin/{kubelet,kube-proxy} "$folder/node/usr/local/bin"
}

# Each Pod has one container that does nothing but hold its namespaces.
build_pause_image() {
  local container
  container=$(buildah from scratch)
  buildah add "$container" "$folder/node/usr/bin/catatonit" /catatonit
  buildah config --entrypoint '["/catatonit", "-P"]' "$container"
  buildah commit --rm "$container" pause:1
}

# The node's own containerd unpacks the images, so that the guest finds them as if it had pulled them.
load_images() {
  rm -rf "$folder"/node/var/lib/containerd "$folder"/node/tmp/*.tar
  for image in pause daskboot; do
    buildah push "$image:1" "docker-archive:$folder/node/tmp/$image.tar:localhost/$image:1"
  done
  unshare --net --pid --fork --mount-proc --root "$folder/node" bash -ec '
    containerd --log-level error &
    until ctr version &> /dev/null; do sleep 1; done
    for archive in /tmp/*.tar; do
      ctr --namespace k8s.io images import $archive
      rm $archive
    done
    kill $! && wait'
}

build_disk() {
  cp tests/vm/node.sh "$folder/node/node.sh"
  rm -f "$folder/disk"
  mke2fs -q -t ext4 -d "$folder/node" "$folder/disk" 16G  # a sparse file
}

if [ ! -e "$folder/prepared" ]; then
  rm -rf --one-file-system "$folder"/{tools,base,node}
  install_tools
  build_base_image
  build_node
  build_pause_image
  touch "$folder/prepared"
fi
build_daskboot_image
load_images
build_disk
