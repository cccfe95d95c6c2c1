# On a hot node, throttle batch pods; when memory runs short, evict them. Other pods are never touched.
# Both rules only report until you change their strategy to None.
apiVersion: ensurance.crane.io/v1alpha1
kind: AvoidanceAction
metadata:
  name: slow-down
spec:
  coolDownSeconds: 120
  throttle:
    # A container keeps its request, and 25% of its limit or, if it has none, of what it used before.
    cpuThrottle: {stepCPURatio: 20, minCPURatio: 25}
---
apiVersion: ensurance.crane.io/v1alpha1
kind: AvoidanceAction
metadata:
  name: move-away
spec:
  coolDownSeconds: 300
  eviction: {terminationGracePeriodSeconds: 20}
---
apiVersion: ensurance.crane.io/v1alpha1
kind: PodQOS
metadata:
  name: batch
spec:
  allowedActions: [slow-down, move-away]
  labelSelector:
    matchLabels: {tier: batch}
  scopeSelector:
    matchExpressions:
      - {scopeName: Namespace, operator: NotIn, values: [kube-system]}
---
apiVersion: ensurance.crane.io/v1alpha1
kind: NodeQOS
metadata:
  name: hot-node
spec:
  rules:
    - name: cpu
      metricRule: {name: cpu_total_utilization, value: 85}
      avoidanceThreshold: 3
      restoreThreshold: 6
      actionName: slow-down
      strategy: Preview
    - name: memory
      metricRule: {name: memory_total_utilization, value: 90}
      avoidanceThreshold: 2
      restoreThreshold: 6
      actionName: move-away
      strategy: Preview
