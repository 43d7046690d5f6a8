apiVersion: apps/v1
kind: Deployment
metadata: {name: tryst-coordinator}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: coordinator}
  template:
    metadata:
      labels: {app.kubernetes.io/component: coordinator}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/component: coordinator}}
      containers:
        - name: tryst
          image: tryst
          args: [coordinator]
          env:
            - {name: TRYST_COORDINATOR_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: TRYST_COORDINATOR_ADVERTISE, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 4Gi}}
---
# For Prometheus to find the Pods. Members find each other through etcd.
apiVersion: v1
kind: Service
metadata: {name: tryst-coordinator}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/component: coordinator}
  ports: [{name: metrics, port: 7401}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: tryst-coordinator}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: coordinator}
