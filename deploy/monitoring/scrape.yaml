apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: tokend
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: tokend
  podMetricsEndpoints:
    - port: admin
      interval: 15s
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tokend-metrics
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: tokend
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: admin
