# Workload Identity Federation: the kubelet keeps a token fresh, and google.json points at it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: each-worker
spec:
  template:
    spec:
      containers:
        - name: profsync
          env:
            - {name: GOOGLE_APPLICATION_CREDENTIALS, value: /etc/profsync/google.json}
          volumeMounts:
            - {name: google, mountPath: /etc/profsync, readOnly: true}
            - {name: token, mountPath: /var/run/profsync, readOnly: true}
      volumes:
        - name: google
          configMap: {name: google}
        - name: token
          projected:
            sources:
              - serviceAccountToken:
                  path: token
                  expirationSeconds: 3600
                  audience: https://iam.googleapis.com/projects/NUMBER/locations/global/workloadIdentityPools/profsync/providers/cluster
