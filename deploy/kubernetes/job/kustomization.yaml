# A job to keep under version control: kubectl apply -k deploy/kubernetes/job
# Its Pods start only once the Secret forest-dask-tls holds a key. docs/clusters.md says how to make one.
# job.yaml is the output of the command on its first line. Run that with your own options to replace it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: daskboot
resources:
  - job.yaml
images:
  - name: daskboot
    newName: your-registry.example/daskboot
    newTag: "1"
