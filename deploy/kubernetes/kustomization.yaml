# Needs KubeRay 1.7, and two secrets that are kept out of these files:
#   kubectl create secret generic fuzzydist-ray --from-literal=auth_token="$(openssl rand -hex 32)"
#   kubectl create secret generic fuzzydist-s3 --from-env-file=aws.env
#   kubectl apply --kustomize deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - raycluster.yaml
  - rayjob.yaml
  - cronjob.yaml
images:
  - name: fuzzydist
    newName: fuzzydist # where you pushed the image
    newTag: 0.1.0
  - name: fuzzydist-gpu
    newName: fuzzydist-gpu
    newTag: 0.1.0
configMapGenerator:
  - name: fuzzydist-job
    files: [job.yaml]
    options:
      disableNameSuffixHash: true # kustomize would not rename it inside the RayCluster
