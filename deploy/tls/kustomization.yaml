# Serves gRPC and HTTP with the certificate in the Secret tokend-tls, and follows its rotation.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: deployment.yaml
  - path: services.yaml
