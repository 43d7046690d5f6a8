apiVersion: v1
kind: Namespace
metadata:
  name: tryst
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
# It is empty so that no two clusters share a key by accident. The Pods wait until you fill it in,
# and a later `apply` leaves it as it is.
apiVersion: v1
kind: Secret
metadata: {name: tryst-key}
