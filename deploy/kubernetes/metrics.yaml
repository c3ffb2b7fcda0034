# Scrape the pods and not a Service: they are unready while Redis is down, and still serve.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: each-worker
spec:
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9808"
    spec:
      containers:
        - name: profsync
          ports:
            - {name: metrics, containerPort: 9808}
