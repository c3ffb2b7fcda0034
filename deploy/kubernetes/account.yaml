# Google knows the fleet by this name. It needs no rights in the cluster.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: worker
automountServiceAccountToken: false
