apiVersion: apps/v1
kind: Deployment
metadata:
  name: beat
spec:
  replicas: 1 # a second, as during a rollout, is harmless
  selector:
    matchLabels: {app.kubernetes.io/component: beat}
  template:
    metadata:
      labels: {app.kubernetes.io/component: beat}
    spec:
      containers:
        - name: profsync
          image: profsync
          args: [celery, -A, worker, beat]
          # It only sends a message every tick.
          resources:
            requests: {cpu: 10m, memory: 192Mi}
            limits: {memory: 384Mi}
