apiVersion: apps/v1
kind: StatefulSet
metadata: {name: etcd}
spec:
  serviceName: etcd
  replicas: 3
  # None is ready until there is a quorum.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: etcd}
  template:
    metadata:
      labels: {app.kubernetes.io/name: etcd}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/name: etcd}}
      containers:
        - name: etcd
          image: quay.io/coreos/etcd:v3.5.21
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          command:
            - /usr/local/bin/etcd
            - --name=$(POD)
            - --data-dir=/data/etcd
            - --listen-client-urls=https://0.0.0.0:2379
            - --listen-peer-urls=https://0.0.0.0:2380
            - --advertise-client-urls=https://$(POD).etcd:2379
            - --initial-advertise-peer-urls=https://$(POD).etcd:2380
            - --initial-cluster=etcd-0=https://etcd-0.etcd:2380,etcd-1=https://etcd-1.etcd:2380,etcd-2=https://etcd-2.etcd:2380
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --cert-file=/secrets/certificate.pem
            - --key-file=/secrets/key.pem
            - --peer-cert-file=/secrets/certificate.pem
            - --peer-key-file=/secrets/key.pem
            - --peer-trusted-ca-file=/secrets/ca.pem
            - --peer-client-cert-auth
            # Without compaction, every old version of a record stays.
            - --auto-compaction-retention=5m
            - --quota-backend-bytes=4294967296
            # The entries since the last snapshot stay in memory.
            - --snapshot-count=10000
          ports:
            - {name: client, containerPort: 2379}
            - {name: peer, containerPort: 2380}
            - {name: health, containerPort: 2381}
          readinessProbe: {httpGet: {path: /health, port: health}, periodSeconds: 2, timeoutSeconds: 2}
          # Not /health: a restart does not mend a lost quorum.
          livenessProbe: {tcpSocket: {port: health}, failureThreshold: 12}
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 8Gi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: data, mountPath: /data}, {name: secrets, mountPath: /secrets}]
      volumes: [{name: secrets, secret: {secretName: tryst-etcd, defaultMode: 0440}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 16Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: etcd}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: etcd}
  ports: [{name: client, port: 2379}, {name: peer, port: 2380}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: etcd}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: etcd}
