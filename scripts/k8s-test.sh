#!/usr/bin/env bash
# Deploys k8s/ on a throwaway cluster and submits the Job. In mid-run it deletes a node's Pod, kills
# the leader's, deletes the storage's and one of etcd's, and scales the nodes. The digest must be that of one process.
#
# K8S_CLUSTER names the script that provides the cluster. That has no registry, so local builds stand
# in for the images of etcd, SeaweedFS and Prometheus. It needs root, `weed` and Debian's prometheus.
set -euo pipefail
cd "$(dirname "$0")/.."
cluster=$(realpath "${K8S_CLUSTER:-../shared/k8s/cluster.sh}")
dist=${CARGO_TARGET_DIR:-target}/dist/tryst
scratch=$(mktemp -d)
export K8S_STATE=$scratch/state

finish() {
  (($? == 0)) || kubectl -n tryst get pods,events || true
  "$cluster" down
  rm -rf "$scratch"
}
trap finish EXIT

say() { echo "== ${SECONDS}s: $*"; }
k() { kubectl --namespace tryst "$@"; }
tryst() { k exec deployment/tryst-node -- /usr/local/bin/tryst "$@"; }
query() { k get --raw "/api/v1/namespaces/tryst/services/prometheus:web/proxy/api/v1/query?query=$1"; }
digest() { grep -o 'digest [0-9a-f]*'; }

# await PATTERN COMMAND...
await() {
  for _ in {1..300}; do
    [[ $("${@:2}" 2>&1) =~ $1 ]] && return
    sleep 0.5
  done
  echo "error: \`${*:2}\` never showed $1" >&2
  return 1
}

# load IMAGE DOCKERFILE CONTEXT
load() {
  local buildah=(buildah --root "$scratch/images" --storage-driver vfs)
  "${buildah[@]}" bud --quiet --pull-never --isolation chroot -t "$1" -f "$2" "$3"
  rm -f "$scratch/image.tar"
  "${buildah[@]}" push --quiet "$1" "docker-archive:$scratch/image.tar:$1"
  "$cluster" import-image "$scratch/image.tar"
}

# stand_in MANIFEST PROGRAM...
stand_in() {
  local context=$scratch/${2##*/} program
  for program in "${@:2}"; do
    install -D "$program" "$context/usr/local/bin/${program##*/}"
    # ldd does not list the loader of a Go program that needs nothing else.
    (ldd "$program" /bin/true || true) | grep -v ':$' | awk '{ for (i = 1; i <= NF; i++) if ($i ~ /^\//) print $i }' | xargs -r cp -L --parents -t "$context"
  done
  printf 'FROM scratch\nCOPY . /\nENTRYPOINT ["/usr/local/bin/%s"]\n' "${2##*/}" >"$context/Dockerfile"
  local image
  image=$(awk '$1 == "image:" { print $2 }' "$1")
  [[ ${image%%/*} == *.* ]] || image=docker.io/$image
  load "$image" "$context/Dockerfile" "$context"
}

scripts/release.sh
eval "$("$cluster" up)"
load "docker.io/library/$("$dist/tryst" --version | tr ' ' :)" k8s/Dockerfile "$dist"
stand_in k8s/etcd.yaml "$(command -v etcd)" "$(command -v etcdctl)"
stand_in k8s/storage.yaml "$(command -v weed)"
stand_in k8s/prometheus/prometheus.yaml "$(command -v prometheus)"

say deploying
k8s/up.sh --warnings-as-errors
# A second call must keep the secrets.
k8s/up.sh --warnings-as-errors
kubectl apply --warnings-as-errors -k k8s/prometheus
k rollout status --timeout 3m statefulset,deployment
tryst status

say submitting
kubectl apply --warnings-as-errors -k k8s/submit
await '"checkpoint": [1-9]' tryst runs --json
say "deleting a node's Pod"
k delete "$(k get pods -l app.kubernetes.io/component=node -o name | tail -n 1)" --grace-period 1
await 'replaying run 1 from time' k logs job/tryst-submit
say "killing the leader's Pod"
k delete pod "$(tryst status | awk '$3 == "leader" { print $2 }')" --grace-period 1
await 'replaying run 1.*replaying run 1' k logs job/tryst-submit
say "deleting the storage's Pod and one of etcd's, and scaling to five nodes"
k delete pod etcd-0 storage-0 --wait=false
k scale deployment tryst-node --replicas 5
k wait --for condition=complete --timeout 10m job/tryst-submit
k logs job/tryst-submit
expected=$("$dist/tryst" run k8s/submit/model.toml | digest)
[[ $(k logs job/tryst-submit | digest) == "$expected" ]]

say "running on all five"
k rollout status --timeout 3m statefulset,deployment
small=(configs/token-ring.toml --seed 7)
[[ $(tryst run "/${small[0]}" "${small[@]:1}" --cluster /etc/tryst/cluster.toml --nodes 5 | digest) == $("$dist/tryst" run "${small[@]}" | digest) ]]
await '"7"]' query 'sum(up)'
await '"2"]' query 'sum(tryst_runs)'
tryst status
tryst runs
say "passed, with $expected"
