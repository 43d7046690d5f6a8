# What the Pods of coordinators and nodes have alike.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    metadata:
      labels: {app.kubernetes.io/name: tryst}
    spec:
      automountServiceAccountToken: false
      # Those variables would begin with TRYST_, as settings do.
      enableServiceLinks: false
      # Longer than `drain` and `timeout` together.
      terminationGracePeriodSeconds: 35
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: tryst
          env:
            - {name: TRYST_CONFIG, value: /etc/tryst/cluster.toml}
            - {name: TRYST_CLUSTER_KEY, valueFrom: {secretKeyRef: {name: tryst-key, key: key}}}
          ports:
            - {name: zeromq, containerPort: 7400}
            - {name: metrics, containerPort: 7401}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 2, timeoutSeconds: 2}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: config, mountPath: /etc/tryst}
            - {name: secrets, mountPath: /secrets}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: tryst}}
        - {name: secrets, secret: {secretName: tryst-members}}
        - {name: tmp, emptyDir: {}}
