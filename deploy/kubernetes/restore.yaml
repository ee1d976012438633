# Runs `ramify restore` into a new volume for the first node. docs/deploying.md has the steps.
# Set the image of the container "restore" to the one that the nodes run.
apiVersion: v1
kind: Pod
metadata: {name: ramify-restore}
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, fsGroupChangePolicy: OnRootMismatch, seccompProfile: {type: RuntimeDefault}}
  # Ramify's image has no tar, which `kubectl cp` needs. This container waits an hour for the file.
  initContainers:
    - name: receive
      image: busybox:1.37
      command: [timeout, "3600", sh, -c, "until [ -e /backup/whole ]; do sleep 1; done"]
      securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumeMounts:
        - {name: backup, mountPath: /backup}
  containers:
    - name: restore
      image: ramify:local
      args: [restore, /backup/whole, --data, /var/lib/ramify/data]
      securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumeMounts:
        - {name: data, mountPath: /var/lib/ramify}
        - {name: backup, mountPath: /backup, readOnly: true}
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: data-ramify-0}
    - name: backup
      emptyDir: {}
---
# The StatefulSet uses this claim, so keep it like the template in nodes.yaml.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data-ramify-0
  labels: {app: ramify-node}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
