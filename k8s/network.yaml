# A second guard, beside TLS and the passwords. It is the only one for the port of SeaweedFS's own gRPC.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: only-inside-and-dns}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to: [{podSelector: {}}]
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: etcd}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: etcd}}
  ingress:
    - from: [{podSelector: {matchLabels: {app.kubernetes.io/name: tryst}}}]
      ports: [{port: 2379}]
    - from: [{podSelector: {matchLabels: {app.kubernetes.io/name: etcd}}}]
      ports: [{port: 2380}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: tryst}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: tryst}}
  ingress:
    - from: [{podSelector: {matchLabels: {app.kubernetes.io/name: tryst}}}]
      ports: [{port: 7400}]
    - from: [{namespaceSelector: {}, podSelector: {matchLabels: {app.kubernetes.io/name: prometheus}}}]
      ports: [{port: 7401}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: storage}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: storage}}
  ingress:
    - from: [{podSelector: {matchLabels: {app.kubernetes.io/name: tryst}}}]
      ports: [{port: 8333}]
