# Trains on two nodes with eight GPUs each. Needs KubeRay 1.6 or later. See docs/clusters.md for what to fill in.
apiVersion: v1
kind: Namespace
metadata:
  name: mathforge
---
# Ray's token does not cover TransferQueue, vLLM or torch's store, so nothing outside the namespace may connect.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: private
  namespace: mathforge
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
    # The operator asks the dashboard for the job's state.
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: default  # the operator's namespace
          podSelector:
            matchLabels:
              app.kubernetes.io/component: kuberay-operator
      ports:
        - port: 8265
          protocol: TCP
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: shared
  namespace: mathforge
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 500Gi
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: train
  namespace: mathforge
spec:
  entrypoint: mathforge train recipe=two_nodes run_dir=/shared/runs/two_nodes
  backoffLimit: 2  # A new attempt continues from the last checkpoint.
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions:
      mode: token  # KubeRay makes the token and gives it to each pod.
    headGroupSpec:
      rayStartParams: {}
      template: &node
        spec:
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            fsGroup: 1000
          containers:
            - name: ray
              image: registry.example.com/mathforge-verl:0.1.0
              env:
                - name: HF_HOME
                  value: /shared/huggingface
              envFrom:
                - secretRef:
                    name: keys  # HF_TOKEN and WANDB_API_KEY
                    optional: true
              resources:
                limits:
                  cpu: "48"
                  memory: 512Gi
                  nvidia.com/gpu: "8"
              securityContext:
                allowPrivilegeEscalation: false
              volumeMounts:
                - name: shared
                  mountPath: /shared
                - name: memory
                  mountPath: /dev/shm
          volumes:
            - name: shared
              persistentVolumeClaim:
                claimName: shared
            - name: memory
              emptyDir:
                medium: Memory
    workerGroupSpecs:
      - groupName: gpus
        replicas: 1
        minReplicas: 1
        maxReplicas: 1
        rayStartParams: {}
        template: *node
