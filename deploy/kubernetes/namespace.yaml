apiVersion: v1
kind: Namespace
metadata:
  name: dvalid
  labels:
    pod-security.kubernetes.io/enforce: restricted
