# One address for all pods: for HTTP, and for gRPC clients that don't balance.
apiVersion: v1
kind: Service
metadata:
  name: tokend
spec:
  selector:
    app.kubernetes.io/name: tokend
  ports:
    - name: grpc
      port: 50051
      targetPort: grpc
      appProtocol: grpc
    - name: http
      port: 8080
      targetPort: http
      appProtocol: http
---
# The address of each ready pod: for clients that balance, such as tokend's own.
apiVersion: v1
kind: Service
metadata:
  name: tokend-headless
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: tokend
  ports:
    - name: grpc
      port: 50051
      targetPort: grpc
      appProtocol: grpc
