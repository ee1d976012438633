#!/bin/sh
# Restarts the nodes whose pods are out of date: ./roll-out.sh [NAMESPACE]
# It evicts them, so the disruption budget decides: no ready node stops while another is down or catching up.
# It is safe to interrupt and to repeat.
set -eu

namespace=${1:-ramify}
# It gives up when no pod could be replaced for this many seconds.
patience=${PATIENCE:-1800}

get() {
	kubectl -n "$namespace" get "$@"
}

# The UID keeps a late eviction from taking the pod's successor.
evict() {
	printf '{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":"%s"},"deleteOptions":{"preconditions":{"uid":"%s"}}}' "$1" "$2" |
		kubectl create --raw "/api/v1/namespaces/$namespace/pods/$1/eviction" -f -
}

generation=$(get statefulset ramify -o 'jsonpath={.metadata.generation}')
kubectl -n "$namespace" wait statefulset ramify --for="jsonpath={.status.observedGeneration}=$generation" >/dev/null
revision=$(get statefulset ramify -o 'jsonpath={.status.updateRevision}')
replicas=$(get statefulset ramify -o 'jsonpath={.spec.replicas}')

deadline=$(($(date +%s) + patience))
told=
while :; do
	# Each line has a pod's name, UID, revision, readiness and, if it is stopping, the time of its deletion.
	pods=$(get pods -l app=ramify-node -o 'jsonpath={range .items[*]}{.metadata.name},{.metadata.uid},{.metadata.labels.controller-revision-hash},{.status.conditions[?(@.type=="Ready")].status},{.metadata.deletionTimestamp}{"\n"}{end}')
	finished=0 waiting= refusal=
	while IFS=, read -r name uid has ready stopping; do
		if [ -n "$stopping" ] || [ "$ready" != True ]; then
			waiting="$waiting $name"
		elif [ "$has" = "$revision" ]; then
			finished=$((finished + 1))
		fi
		if [ -n "$name" ] && [ -z "$stopping" ] && [ "$has" != "$revision" ] && refusal=$(evict "$name" "$uid" 2>&1); then
			echo "restarting $name"
			deadline=$(($(date +%s) + patience)) refusal=
			break
		fi
	done <<PODS
$pods
PODS
	if [ "$finished" -eq "$replicas" ]; then
		echo "all $replicas nodes are up to date and ready"
		exit 0
	fi
	if [ "$waiting$refusal" != "$told" ]; then
		told=$waiting$refusal
		echo "waiting; not ready:${waiting:- none}${refusal:+; $refusal}"
	fi
	if [ "$(date +%s)" -ge "$deadline" ]; then
		echo "no node could be restarted for $patience s: mend those that are not ready, and run this again" >&2
		exit 1
	fi
	sleep 2
done
