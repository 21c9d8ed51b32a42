# Nothing may connect to a member of the cluster, except as the next policy allows too.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dvalid-members
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: dvalid}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: dvalid}
        - podSelector:
            matchLabels: {dvalid/client: "true"}
      ports: # All ask for a certificate.
        - {protocol: TCP, port: 8786}
        - {protocol: TCP, port: 8788, endPort: 8789}
---
# The operator can scale a cluster only through plain HTTP, so it alone may reach that port.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dvalid-operator
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: dvalid, dask.org/component: scheduler}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
          podSelector:
            matchLabels: {app.kubernetes.io/name: dask-kubernetes-operator}
      ports:
        - {protocol: TCP, port: 8787}
