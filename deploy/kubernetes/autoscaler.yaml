apiVersion: kubernetes.dask.org/v1
kind: DaskAutoscaler
metadata:
  name: dvalid
spec:
  cluster: dvalid
  minimum: 1
  maximum: 32
