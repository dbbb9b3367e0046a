# Fails an Argo CD sync unless the new revision of a model generates through its route.
# Add it to the Application, with your own namespace, image and model.
apiVersion: v1
kind: ServiceAccount
metadata: {name: llm-health-gate, namespace: llm}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: llm-health-gate, namespace: llm}
rules:
  - {apiGroups: [serving.kserve.io], resources: [llminferenceservices], verbs: [list]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [httproutes], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments], verbs: [list]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list]}
  - {apiGroups: [""], resources: [pods, events], verbs: [list]}
  # Only for a route that wants a token.
  - {apiGroups: [""], resources: [serviceaccounts/token], resourceNames: [llm-health-probe], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: llm-health-gate, namespace: llm}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: llm-health-gate}
subjects: [{kind: ServiceAccount, name: llm-health-gate, namespace: llm}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: llm-health-gate
  namespace: llm
  annotations:
    argocd.argoproj.io/hook: PostSync
    # The last Job stays, so that its log can be read.
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
spec:
  backoffLimit: 0
  template:
    spec:
      serviceAccountName: llm-health-gate
      restartPolicy: Never
      containers:
        - name: check
          image: registry.example.com/llm-health:0.2.0
          args: [check, llmisvc/chat, -n, llm, --wait, 20m]
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
