# In this directory, with newName below set to where you have pushed the image:
#   ramify init --peers ramify-0.ramify.ramify.svc:7420,ramify-1.ramify.ramify.svc:7420,ramify-2.ramify.ramify.svc:7420 --out tokens
#   kubectl create namespace ramify
#   kubectl -n ramify create secret generic ramify --from-file=tokens/node.token --from-file=tokens/proxy.token
#   kubectl apply -k .
# After a later change, apply again and run ./roll-out.sh, which restarts the nodes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ramify
resources: [nodes.yaml, proxies.yaml]
images:
  - {name: ramify, newName: ramify, newTag: local}
