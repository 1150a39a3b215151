# The first run, at once, with the image's own code. To repeat it, delete this RayJob and apply again.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: fuzzydist-first
spec:
  entrypoint: python -m fuzzydist run /etc/fuzzydist/job.yaml
  runtimeEnvYAML: |
    env_vars:
      RAY_JOB_STOP_WAIT_TIME_S: "30"
  clusterSelector:
    ray.io/cluster: fuzzydist
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: submitter
          image: fuzzydist
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          env:
            - {name: RAY_AUTH_MODE, value: token}
            - name: RAY_AUTH_TOKEN
              valueFrom:
                secretKeyRef: {name: fuzzydist-ray, key: auth_token}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {cpu: "1", memory: 512Mi}
