# All that `daskboot submit` and `--cluster kubernetes` need. The Pods themselves get no token.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: daskboot-submitter
rules:
  - apiGroups: [kubernetes.dask.org]
    resources: [daskjobs]
    verbs: [create, get, list, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, patch, delete]
  - apiGroups: [""]
    resources: [configmaps, secrets]  # a job's model file, and its TLS key
    verbs: [create]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods, pods/log, events]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: daskboot-submitter
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: daskboot-submitter
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: daskboot-users
