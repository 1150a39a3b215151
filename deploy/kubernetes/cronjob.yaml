# A plain CronJob: KubeRay's RayCronJob lets runs overlap, and replays every tick that it missed.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: fuzzydist-nightly
spec:
  schedule: 0 2 * * *
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 14400
  failedJobsHistoryLimit: 7
  jobTemplate:
    spec:
      backoffLimit: 0 # a second try would find nothing new, succeed, and hide a passed limit
      activeDeadlineSeconds: 82800
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: submit
              image: fuzzydist
              securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
              command: [fuzzydist, submit, /etc/fuzzydist/job.yaml, "--address=http://fuzzydist-head-svc:8265"]
              env:
                - {name: RAY_AUTH_MODE, value: token}
                - name: RAY_AUTH_TOKEN
                  valueFrom:
                    secretKeyRef: {name: fuzzydist-ray, key: auth_token}
              resources:
                requests: {cpu: 250m, memory: 512Mi}
                limits: {cpu: "1", memory: 512Mi}
              volumeMounts:
                - {name: job, mountPath: /etc/fuzzydist, readOnly: true}
          volumes:
            - name: job
              configMap: {name: fuzzydist-job}
