# up.sh makes the secrets, and applies this. See docs/kubernetes.md.
namespace: tryst
resources: [namespace.yaml, etcd.yaml, storage.yaml, coordinator.yaml, node.yaml, network.yaml]
components: [image]

patches:
  - {path: member.yaml, target: {kind: Deployment}}

configMapGenerator:
  - name: tryst
    files: [cluster.toml]
    # The Job in submit/ refers to it by name.
    options: {disableNameSuffixHash: true}
