# The example with keys. docs/operations.md shows how to make its two Secrets.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../example
components:
  - ../keys
patches:
  - target: {kind: Deployment, name: gateway}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/1
        value: --secret-key=/etc/jobstream/gateway.key_secret
      - op: add
        path: /spec/template/spec/containers/0/args/1
        value: --server-key=/etc/jobstream/sidecar.key
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: keys, mountPath: /etc/jobstream, readOnly: true}
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: keys, secret: {secretName: gateway-keys}}
