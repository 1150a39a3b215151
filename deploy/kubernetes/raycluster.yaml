apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: fuzzydist
spec:
  rayVersion: 2.61.0 # the image's; without it the operator hands Ray no token
  authOptions:
    mode: token
    secretName: fuzzydist-ray
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2 # the first autoscaler ignores labels
    idleTimeoutSeconds: 120
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
    resources:
      requests: {cpu: 250m, memory: 512Mi}
      limits: {cpu: 500m, memory: 512Mi}
  headGroupSpec:
    rayStartParams:
      num-cpus: "0" # the head lists and commits; the workers do the rest
      object-store-memory: "536870912"
    template:
      spec:
        securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
        containers:
          - name: ray-head
            image: fuzzydist
            securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
            ports:
              - {name: gcs-server, containerPort: 6379}
              - {name: dashboard, containerPort: 8265}
              - {name: metrics, containerPort: 8080}
            envFrom:
              - secretRef: {name: fuzzydist-s3}
            resources:
              requests: {cpu: "2", memory: 6Gi}
              limits: {cpu: "2", memory: 6Gi}
            volumeMounts:
              - {name: job, mountPath: /etc/fuzzydist, readOnly: true}
        volumes:
          - name: job
            configMap: {name: fuzzydist-job}
  workerGroupSpecs:
    - groupName: workers
      replicas: 0
      minReplicas: 0
      maxReplicas: 16
      rayStartParams:
        object-store-memory: "536870912"
      template:
        spec:
          securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: ray-worker
              image: fuzzydist
              securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
              envFrom:
                - secretRef: {name: fuzzydist-s3}
              resources:
                requests: {cpu: "4", memory: 8Gi}
                limits: {cpu: "4", memory: 8Gi}
    - groupName: gpu-workers # a job with `device: cuda` starts these
      labels:
        fuzzydist/gpu-jobs-only: "true" # or the autoscaler would start them for any job, once `workers` is full
      replicas: 0
      minReplicas: 0
      maxReplicas: 4
      rayStartParams:
        object-store-memory: "2147483648"
      template:
        spec:
          securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray-worker
              image: fuzzydist-gpu
              securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
              envFrom:
                - secretRef: {name: fuzzydist-s3}
              resources: # the cores decode the images for the GPU
                requests: {cpu: "7", memory: 24Gi, nvidia.com/gpu: "1"}
                limits: {cpu: "7", memory: 24Gi, nvidia.com/gpu: "1"}
