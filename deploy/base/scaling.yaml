apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: tokend
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: tokend
  minReplicas: 3
  maxReplicas: 20
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 60 # so that two pods can take the load of three
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tokend
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: tokend
