apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: dvalid
resources: [namespace.yaml, network-policy.yaml, cluster.yaml, autoscaler.yaml]
images:
  # Where you pushed the image. As it is, the name cannot resolve to a stranger's.
  - {name: dvalid, newName: registry.invalid/dvalid, newTag: unset}
