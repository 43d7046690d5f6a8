# Hands the alert rules to k8s/prometheus, since kustomize reads no single file from another folder.
configMapGenerator:
  - name: tryst-alerts
    files: [alerts.yml]
