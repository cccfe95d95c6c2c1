# Asks Plimsoll's operator what the Deployment `api` should request. Nothing is applied.
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata:
  name: api
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: api}
  recommenders: [{name: plimsoll}]
  updatePolicy: {updateMode: "Off"}
