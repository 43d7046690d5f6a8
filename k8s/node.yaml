apiVersion: apps/v1
kind: Deployment
metadata: {name: tryst-node}
spec:
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/component: node}
  template:
    metadata:
      labels: {app.kubernetes.io/component: node}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/component: node}}
      containers:
        - name: tryst
          image: tryst
          args: [node]
          env:
            - {name: TRYST_NODE_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: TRYST_NODE_ADVERTISE, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 4Gi}}
---
# For Prometheus to find the Pods. Members find each other through etcd.
apiVersion: v1
kind: Service
metadata: {name: tryst-node}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/component: node}
  ports: [{name: metrics, port: 7401}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: tryst-node}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: node}
