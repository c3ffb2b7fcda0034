apiVersion: apps/v1
kind: Deployment
metadata:
  name: admin
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/component: admin}
  template:
    metadata:
      labels: {app.kubernetes.io/component: admin}
    spec:
      serviceAccountName: worker
      containers:
        - name: profsync
          image: profsync
          args: [celery, -A, worker, worker, --queues=admin, --hostname=admin@%h, --concurrency=1]
          # The limit leaves room for commands run with `kubectl exec`.
          resources:
            requests: {cpu: 50m, memory: 384Mi}
            limits: {memory: 1Gi}
