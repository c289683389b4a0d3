# A mesh or gateway must not take these ports for plain text.
apiVersion: v1
kind: Service
metadata:
  name: tokend
spec:
  ports:
    - port: 50051
      appProtocol: tls
    - port: 8080
      appProtocol: https
---
apiVersion: v1
kind: Service
metadata:
  name: tokend-headless
spec:
  ports:
    - port: 50051
      appProtocol: tls
