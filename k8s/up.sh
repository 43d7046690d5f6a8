#!/usr/bin/env bash
# Deploys the manifests beside this script on kubectl's current cluster, and waits until the cluster works.
# The first call makes the secrets. A later one keeps them, and applies what has changed.
set -euo pipefail
cd "$(dirname "$0")"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

k() { kubectl --namespace tryst "$@"; }
has_secret() { [[ -n $(k get secret "$1" --ignore-not-found --output name) ]]; }
secret() { k get secret "$1" --output "jsonpath={.data.$2}" | base64 --decode; }
random() { openssl rand -hex 32 | tr -d '\n'; }
etcdctl() { k exec --stdin etcd-0 -- etcdctl --endpoints https://etcd-0.etcd:2379 --cacert /secrets/ca.pem "$@"; }

# certify NAME OPTION...
certify() {
  openssl req -x509 -days 3650 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj "/CN=$1" \
    -keyout "$scratch/$1/key.pem" -out "$scratch/$1/certificate.pem" "${@:2}" 2>"$scratch/log" ||
    { cat "$scratch/log" >&2 && return 1; }
}

# Secrets pass through files, since other users can read a command's arguments.
make_secrets() {
  local name signed=(-CA "$scratch/ca/certificate.pem" -CAkey "$scratch/ca/key.pem" -addext basicConstraints=CA:FALSE)
  mkdir "$scratch"/{ca,etcd,storage,members}
  certify ca
  certify etcd "${signed[@]}" -addext subjectAltName=DNS:etcd-0.etcd,DNS:etcd-1.etcd,DNS:etcd-2.etcd
  certify storage "${signed[@]}" -addext subjectAltName=DNS:storage
  for name in etcd members; do cp "$scratch/ca/certificate.pem" "$scratch/$name/ca.pem"; done
  for name in etcd/root-password members/etcd-password members/storage-secret; do random >"$scratch/$name"; done
  printf '{"identities": [{"name": "tryst", "actions": ["Admin"], "credentials": [%s]}]}' \
    "{\"accessKey\": \"tryst\", \"secretKey\": \"$(<"$scratch/members/storage-secret")\"}" >"$scratch/storage/s3.json"
  # That of the members comes last, so that it shows that all are there.
  for name in etcd storage members; do
    k delete secret "tryst-$name" --ignore-not-found
    k create secret generic "tryst-$name" --from-file "$scratch/$name"
  done
}

# Each step may have been done by a call that was cut short.
require_passwords() {
  local users
  users=$(etcdctl user list </dev/null 2>&1) || { [[ $users == *"user name is empty"* ]] && return; } ||
    { echo "$users" >&2 && return 1; }
  [[ $users == *root* ]] || { secret tryst-etcd root-password && echo; } | etcdctl user add root --interactive=false
  [[ $users == *tryst* ]] || { secret tryst-members etcd-password && echo; } | etcdctl user add tryst --interactive=false
  {
    [[ $(etcdctl role list) == *tryst* ]] || etcdctl role add tryst
    etcdctl role grant-permission tryst --prefix readwrite tryst/
    etcdctl user grant-role tryst tryst
    etcdctl user grant-role root root
    etcdctl auth enable
  } </dev/null
}

kubectl apply --filename namespace.yaml
if ! has_secret tryst-key || [[ -z $(secret tryst-key key) ]]; then
  random >"$scratch/key"
  k delete secret tryst-key --ignore-not-found
  k create secret generic tryst-key --from-file "$scratch/key"
fi
has_secret tryst-members || make_secrets
kubectl apply --kustomize . "$@"
k rollout status --timeout 10m statefulset
require_passwords
k rollout status --timeout 10m deployment
k exec deployment/tryst-node -- /usr/local/bin/tryst status
