# Runs `ramify recover` on the volume of the node that has survived. docs/deploying.md has the steps.
# Set claimName to the survivor's, and image to the one that the nodes run.
apiVersion: v1
kind: Pod
metadata: {name: ramify-recover}
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, fsGroupChangePolicy: OnRootMismatch, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: recover
      image: ramify:local
      args: [recover, --data, /var/lib/ramify/data, --yes]
      securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumeMounts:
        - {name: data, mountPath: /var/lib/ramify}
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: data-ramify-2}
