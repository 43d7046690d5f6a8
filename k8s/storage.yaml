# An S3 server on one volume, for models, results and checkpoints. Leave it out if you have a bucket of your own.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: storage}
spec:
  serviceName: storage
  selector:
    matchLabels: {app.kubernetes.io/name: storage}
  template:
    metadata:
      labels: {app.kubernetes.io/name: storage}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: weed
          image: chrislusf/seaweedfs:4.18
          command:
            - weed
            - -logtostderr
            - server
            - -dir=/data
            # Its inner services have no password.
            - -ip=127.0.0.1
            - -ip.bind=127.0.0.1
            - -master.volumeSizeLimitMB=1024
            - -volume.max=0
            - -s3
            - -s3.ip.bind=0.0.0.0
            - -s3.port.iceberg=0
            - -s3.config=/secrets/s3.json
            - -s3.cert.file=/secrets/certificate.pem
            - -s3.key.file=/secrets/key.pem
          ports: [{name: s3, containerPort: 8333}]
          readinessProbe: {httpGet: {path: /healthz, port: s3, scheme: HTTPS}, periodSeconds: 2, timeoutSeconds: 2}
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 4Gi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secrets, mountPath: /secrets}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: secrets, secret: {secretName: tryst-storage, defaultMode: 0440}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 64Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: storage}
spec:
  selector: {app.kubernetes.io/name: storage}
  ports: [{name: s3, port: 8333}]
