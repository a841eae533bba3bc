# Adds `jobstream work --url` to each Deployment that has the label `jobstream/http-worker: "true"`.
# Its pod's annotations `jobstream/job-type` and `jobstream/url` say which jobs go where.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: container-patch.yaml
    target:
      kind: Deployment
      labelSelector: jobstream/http-worker=true
  - path: label-patch.yaml
    target:
      kind: Deployment
      labelSelector: jobstream/http-worker=true
