apiVersion: apps/v1
kind: Deployment
metadata:
  name: tokend
spec:
  template:
    spec:
      containers:
        - name: tokend
          env:
            - name: TOKEND_TLS_CERT
              value: /etc/tokend/tls/tls.crt
            - name: TOKEND_TLS_KEY
              value: /etc/tokend/tls/tls.key
          volumeMounts:
            - name: tls
              mountPath: /etc/tokend/tls # with a subPath, a rotation would never arrive
              readOnly: true
      volumes:
        - name: tls
          secret:
            secretName: tokend-tls
