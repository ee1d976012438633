# Clients connect to ramify-proxy.ramify.svc:7420, and reach the proxy on their own host.
apiVersion: v1
kind: Service
metadata: {name: ramify-proxy}
spec:
  internalTrafficPolicy: Local
  selector: {app: ramify-proxy}
  ports:
    - {name: quic, port: 7420, protocol: UDP}
    - {name: tls, port: 7420, protocol: TCP}
    - {name: https, port: 8420, protocol: TCP}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: ramify-proxy}
spec:
  # A host's new proxy is ready before its old one stops.
  updateStrategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: ramify-proxy}
  template:
    metadata:
      labels: {app: ramify-proxy}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: proxy
          image: ramify
          args: [proxy]
          env:
            - {name: HOST, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: RAMIFY_NAME, value: "proxy-$(HOST)"}
            - {name: RAMIFY_JOIN, value: "@/tokens/proxy.token"}
            - {name: RAMIFY_MEMORY, value: 384MiB}
          ports:
            - {name: quic, containerPort: 7420, protocol: UDP}
            - {name: tls, containerPort: 7420, protocol: TCP}
            - {name: https, containerPort: 8420, protocol: TCP}
          # Behind a load balancer that ends TLS, set RAMIFY_HTTP to http://0.0.0.0:8420, and both schemes to HTTP.
          livenessProbe: {httpGet: {path: /healthz, port: 8420, scheme: HTTPS}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: 8420, scheme: HTTPS}, timeoutSeconds: 2, periodSeconds: 2}
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 512Mi}
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: tokens, mountPath: /tokens, readOnly: true}
      volumes:
        - name: tokens
          secret: {secretName: ramify, items: [{key: proxy.token, path: proxy.token}]}
