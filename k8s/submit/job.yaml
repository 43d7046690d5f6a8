apiVersion: batch/v1
kind: Job
metadata: {name: tryst-submit}
spec:
  # Another Pod would submit the model again. The run outlives this one; `tryst results` fetches it.
  backoffLimit: 0
  template:
    metadata:
      labels: {app.kubernetes.io/name: tryst}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: tryst
          image: tryst
          args: [run, /model/model.toml, --cluster, /etc/tryst/cluster.toml, --nodes=3, --placement=round-robin, --checkpoint-every=5s]
          env:
            - {name: TRYST_CLUSTER_KEY, valueFrom: {secretKeyRef: {name: tryst-key, key: key}}}
          resources: {requests: {cpu: 50m, memory: 64Mi}, limits: {memory: 2Gi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: config, mountPath: /etc/tryst}
            - {name: secrets, mountPath: /secrets}
            - {name: model, mountPath: /model}
      volumes:
        - {name: config, configMap: {name: tryst}}
        - {name: secrets, secret: {secretName: tryst-members}}
        - {name: model, configMap: {name: tryst-model}}
