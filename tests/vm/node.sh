#!/bin/bash
# The guest's first process, which makes it a Kubernetes node. The kernel's command line sets SHARED.
set -ex
export PATH=/usr/local/bin:/usr/sbin:/usr/bin
mount -t cgroup2 cgroup2 /sys/fs/cgroup
modprobe --all virtio_net 9p 9pnet_virtio overlay br_netfilter nf_conntrack

# A folder of the test's, at the same path as outside. It has the kubeconfig, and serves as a network filesystem.
mkdir -p "$SHARED" /mnt/empty
mount -t 9p -o trans=virtio shared "$SHARED"
mount --make-rshared /

# QEMU's user network, in which 10.0.2.2 stands for the loopback outside.
ip link set lo up
ip link set eth0 up
ip address add 10.0.2.15/24 dev eth0
ip route add default via 10.0.2.2
echo "127.0.0.1 localhost" > /etc/hosts
: > /etc/resolv.conf

mkdir -p /etc/cni/net.d
cat > /etc/cni/net.d/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
  "type": "bridge", "isDefaultGateway": true, "ipMasq": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}
}]}
END
cat > /etc/containerd/config.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
cni.bin_dir = "/usr/lib/cni"
END
cat > /etc/kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
clusterDNS: [10.0.2.2]
clusterDomain: cluster.local
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}  # Only the test's own network can reach it.
authorization: {mode: AlwaysAllow}
localStorageCapacityIsolation: false  # To measure the disk's use is slow under emulation.
END

containerd &> "$SHARED/containerd.log" &
until ctr version &> /dev/null; do sleep 1; done
# The API server reaches a kubelet by its node's name, and QEMU forwards that port of localhost to the guest.
node=(--kubeconfig="$SHARED/kubeconfig.json" --hostname-override=localhost)
kube-proxy "${node[@]}" &> "$SHARED/kube-proxy.log" &
kubelet "${node[@]}" --config=/etc/kubelet.yaml --node-ip=10.0.2.15 &> "$SHARED/kubelet.log"
