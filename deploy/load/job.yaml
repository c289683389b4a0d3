apiVersion: batch/v1
kind: Job
metadata:
  name: tokend-load
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 3600
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 12345
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: k6
          image: docker.io/grafana/k6:1.2.3
          workingDir: /load
          args: [run, --quiet, --no-usage-report, --address=, load.js]
          env:
            - name: TARGET
              value: tokend:50051
            - name: RATE
              value: "2000"
            - name: DURATION
              value: 5m
          resources:
            requests:
              cpu: "2"
              memory: 1Gi
            limits:
              memory: 1Gi
          volumeMounts:
            - name: script
              mountPath: /load
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      volumes:
        - name: script
          configMap:
            name: tokend-load
