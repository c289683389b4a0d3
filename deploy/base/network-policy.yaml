# Calls come from this namespace and from those labelled tokend-client=true. Nothing goes out.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tokend
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: tokend
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels:
              tokend-client: "true"
      ports:
        - port: grpc
        - port: http
