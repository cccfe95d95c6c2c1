"""VerticalPodAutoscaler, `autoscaling.k8s.io/v1`: its kind, its validation and its status."""
