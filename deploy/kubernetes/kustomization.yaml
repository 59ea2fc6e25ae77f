# Set up once, by an administrator: kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: daskboot
resources:
  - namespace.yaml
  - submitter.yaml
