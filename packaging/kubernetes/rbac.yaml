# What gputend needs from the API server. The device plugin and the metrics need nothing.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gputend
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch]
