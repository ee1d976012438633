# Three nodes and a proxy on one machine. In this directory:
#   docker compose run --rm init     # once
#   docker compose up -d
name: ramify

x-server: &server
  image: ramify
  pull_policy: never
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  stop_grace_period: 30s

services:
  init:
    image: ramify
    build: {context: .., dockerfile: deploy/Dockerfile}
    pull_policy: build
    profiles: [init]
    command: [init, --peers, "node-1:7420,node-2:7420,node-3:7420", --out, /tokens]
    volumes: ["tokens:/tokens"]
  node-1:
    <<: *server
    environment: {RAMIFY_NAME: node-1, RAMIFY_JOIN: "@/tokens/node.token"}
    volumes: ["node-1:/var/lib/ramify", "tokens:/tokens:ro"]
  node-2:
    <<: *server
    environment: {RAMIFY_NAME: node-2, RAMIFY_JOIN: "@/tokens/node.token"}
    volumes: ["node-2:/var/lib/ramify", "tokens:/tokens:ro"]
  node-3:
    <<: *server
    environment: {RAMIFY_NAME: node-3, RAMIFY_JOIN: "@/tokens/node.token"}
    volumes: ["node-3:/var/lib/ramify", "tokens:/tokens:ro"]
  proxy:
    <<: *server
    command: [proxy]
    environment: {RAMIFY_NAME: proxy, RAMIFY_JOIN: "@/tokens/proxy.token"}
    # It sees no other token: node.token has the cluster's key, and admin.token can fetch it.
    volumes:
      - {type: volume, source: tokens, target: /tokens/proxy.token, read_only: true, volume: {subpath: proxy.token, nocopy: true}}
    ports: ["127.0.0.1:7420:7420/udp", "127.0.0.1:7420:7420/tcp", "127.0.0.1:8420:8420/tcp"]

volumes: {tokens: {}, node-1: {}, node-2: {}, node-3: {}}
