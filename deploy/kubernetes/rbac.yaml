# The least that a user of `boxrun --on kubernetes://CONTEXT/NAMESPACE` needs:
#
#   kubectl --namespace NAMESPACE apply -f rbac.yaml
#   kubectl --namespace NAMESPACE create rolebinding boxrun --role boxrun --user USER
#
# Whoever has this Role can enter every pod in the namespace, so give each user a namespace of their own.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: boxrun
rules:
  # A run is a Job. Its status says why a pod has gone.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, delete]
  # boxrun finds the pod by its label, and `kubectl exec` reads it.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, get]
  # The link to the boxrun in the pod.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create]
  # Only an event says why a pod was refused.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # The image, and the namespace's other settings.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [boxrun]
    verbs: [get]
