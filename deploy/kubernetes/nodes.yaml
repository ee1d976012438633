apiVersion: v1
kind: Service
metadata: {name: ramify}
spec:
  clusterIP: None
  # No node is ready until it has found the others, by these names.
  publishNotReadyAddresses: true
  selector: {app: ramify-node}
  ports:
    - {name: quic, port: 7420, protocol: UDP}
    - {name: tls, port: 7420, protocol: TCP}
    - {name: https, port: 8420, protocol: TCP}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: ramify}
spec:
  serviceName: ramify
  replicas: 3
  # The first start, and one after all have stopped, needs the nodes together.
  podManagementPolicy: Parallel
  # Kubernetes's own rolling update ignores the disruption budget, and would stop a second node while one is down.
  # After a change to this file or to the image, run roll-out.sh.
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels: {app: ramify-node}
  template:
    metadata:
      labels: {app: ramify-node}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, fsGroupChangePolicy: OnRootMismatch, seccompProfile: {type: RuntimeDefault}}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: ramify-node}
      containers:
        - name: node
          image: ramify
          args: [serve]
          env:
            - {name: RAMIFY_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: RAMIFY_ADVERTISE, value: "$(RAMIFY_NAME).ramify.$(NAMESPACE).svc:7420"}
            - {name: RAMIFY_JOIN, value: "@/tokens/node.token"}
            - {name: RAMIFY_MEMORY, value: 1536MiB}
          ports:
            - {name: quic, containerPort: 7420, protocol: UDP}
            - {name: tls, containerPort: 7420, protocol: TCP}
            - {name: https, containerPort: 8420, protocol: TCP}
          livenessProbe: {httpGet: {path: /healthz, port: 8420, scheme: HTTPS}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: 8420, scheme: HTTPS}, timeoutSeconds: 2, periodSeconds: 2}
          # No limit on CPU: a node that is throttled misses its heartbeats.
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: /var/lib/ramify}
            - {name: tokens, mountPath: /tokens, readOnly: true}
      volumes:
        - name: tokens
          secret: {secretName: ramify, items: [{key: node.token, path: node.token}]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: ramify}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: ramify-node}
