# Three nodes, two watchers, the scheduler and a gateway. Settings are in .env; see docs/containers.md.
name: dropmesh

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  # Docker passes a stopped service's name on to this server, where nothing listens: an outside one could answer
  # with a stranger's address. Some engines then never reply, so the wait is short.
  dns: [127.0.0.1]
  dns_opt: ["timeout:1", "attempts:1"]
  logging:
    driver: json-file
    options: { max-size: 10m, max-file: "3" }

# The image's entry point starts as root, hands the volume to the user mongodb, and becomes that user.
x-mongo: &mongo
  <<: *service
  # One series, since a pull must not move the stores to a format that the last image cannot read.
  image: ${MONGO_IMAGE:-mongo:8.3}
  environment:
    # The image sets this to 0, with which mongod refuses to start on Linux 6.19 and later (SERVER-121912).
    GLIBC_TUNABLES: glibc.pthread.rseq=1
  command: [mongod, --quiet, --wiredTigerCacheSizeGB, "${MONGO_CACHE_GB:-0.5}"]
  stop_grace_period: 1m
  healthcheck:
    # Starting mongosh every few seconds would cost more than an idle mesh does.
    test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/27017"]
    interval: 5s
    start_period: 2m

x-dropmesh: &dropmesh
  <<: *service
  # Built once, by node-a.
  image: ${COMPOSE_PROJECT_NAME}:local
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  networks: [mesh]

# Docker may give every container a proxy, which would not know the stack's own names.
x-no-proxy: &no-proxy
  no_proxy: node-a,node-b,node-c,indexer,${no_proxy:-}

x-event-environment: &event-environment
  <<: *no-proxy
  DROPMESH_KAFKA:
  DROPMESH_INDEX_URL:
  DROPMESH_TOPIC_PREFIX:

x-node-environment: &node-environment
  <<: *event-environment
  DROPMESH_WEBHOOK:
  DROPMESH_WEBHOOK_SECRET:
  DROPMESH_CONFIG: /etc/dropmesh/config.json
  DROPMESH_SCRUB_EVERY:
  DROPMESH_HOST: 0.0.0.0
  DROPMESH_S3_PORT: "7500"
  DROPMESH_PEERS: a=http://node-a:7400,b=http://node-b:7400,c=http://node-c:7400
  DROPMESH_TOKEN: ${DROPMESH_TOKEN:?set it in infra/.env}
  DROPMESH_INGEST_TOKENS: p1:${P1_TOKEN:?set it in infra/.env},p2:${P2_TOKEN:?set it in infra/.env},${DROPMESH_INGEST_TOKENS:-}
  DROPMESH_READ_TOKENS:
  DROPMESH_OLD_TOKEN:
  # Only the gateway has a published port.
  DROPMESH_TRUST_PROXY: "true"
  DROPMESH_HEX_FROM:
  # A store that an earlier release made keeps to MongoDB, until BLOBS_A, BLOBS_B or BLOBS_C says otherwise.
  DROPMESH_BLOBS_IF_NEW: /blobs
  # Under names of their own, since the AWS_* variables of your shell would win over .env.
  AWS_ENDPOINT_URL: ${S3_ENDPOINT:-http://s3:3900}
  AWS_REGION: ${S3_REGION:-us-east-1}
  AWS_ACCESS_KEY_ID: &s3-key-id ${S3_KEY_ID:-GK000000000000000000000001}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:-}
  AWS_EC2_METADATA_DISABLED: "true"
  DROPMESH_MIN_FREE:
  DROPMESH_RETAIN:
  DROPMESH_TRASH:
  DROPMESH_AUDIT_RETAIN:
  DROPMESH_NO_DELETE:
  DROPMESH_LOG_LEVEL:

x-node-config: &node-config ./config.json:/etc/dropmesh/config.json:ro

# These have no passwords, so only the stack's own containers can reach them.
x-integration: &integration
  <<: *service
  profiles: [integrations]
  networks: [mesh]

x-client-environment: &client-environment # Not the gateway: a watcher keeps each file on one node, and the scheduler must reach every node.
  <<: *no-proxy
  DROPMESH_NODES: http://node-a:7400,http://node-b:7400,http://node-c:7400
  DROPMESH_LOG_LEVEL:

x-watcher-environment: &watcher-environment
  <<: *client-environment
  DROPMESH_SETTLE:
  DROPMESH_HOLD:
  DROPMESH_RESCAN:
  DROPMESH_COPIES:
  DROPMESH_KEEP:
  DROPMESH_MARKER:
  DROPMESH_IGNORE:

x-watcher: &watcher
  <<: *dropmesh
  user: ${DROP_UID:-1000}:${DROP_GID:-1000}
  healthcheck:
    # A live watcher touches its lock every second.
    test: [CMD-SHELL, "find /drop/.dropmesh -maxdepth 1 -name 'lock+*' -mmin -1 | grep -q ."]
    interval: 5s
    start_period: 30s

x-drop-folder: &drop-folder
  type: bind
  target: /drop
  # A folder made by the engine would be root's, and neither the user nor the watcher could write to it.
  bind: { create_host_path: false }

services:
  mongo-a:
    <<: *mongo
    networks: [store-a]
    volumes: ["store-a:/data/db"]
  mongo-b:
    <<: *mongo
    networks: [store-b]
    volumes: ["store-b:/data/db"]
  mongo-c:
    <<: *mongo
    networks: [store-c]
    volumes: ["store-c:/data/db"]

  node-a:
    <<: *dropmesh
    build: { context: .., dockerfile: infra/Dockerfile }
    command: [node, --name, a, --mongo, "mongodb://mongo-a:27017"]
    environment:
      <<: *node-environment
      DROPMESH_BLOBS: ${BLOBS_A:-}
    volumes: [*node-config, "exports:/exports", "blobs-a:/blobs"]
    networks: [mesh, store-a]
    depends_on: [mongo-a]
  node-b:
    <<: *dropmesh
    command: [node, --name, b, --mongo, "mongodb://mongo-b:27017"]
    environment:
      <<: *node-environment
      DROPMESH_BLOBS: ${BLOBS_B:-}
    volumes: [*node-config, "exports:/exports", "blobs-b:/blobs"]
    networks: [mesh, store-b]
    depends_on: [mongo-b]
  node-c:
    <<: *dropmesh
    command: [node, --name, c, --mongo, "mongodb://mongo-c:27017"]
    environment:
      <<: *node-environment
      DROPMESH_BLOBS: ${BLOBS_C:-}
    volumes: [*node-config, "exports:/exports", "blobs-c:/blobs"]
    networks: [mesh, store-c]
    depends_on: [mongo-c]

  watcher-p1:
    <<: *watcher
    command: [watch, /drop, --name, p1]
    # The nodes tell drop folders apart by host and path, and Docker would give each new container a new host name.
    hostname: watcher-p1
    environment:
      <<: *watcher-environment
      DROPMESH_TOKEN: ${P1_TOKEN}
    volumes:
      - <<: *drop-folder
        source: ${P1_FOLDER:-./drop/p1}
  watcher-p2:
    <<: *watcher
    command: [watch, /drop, --name, p2]
    hostname: watcher-p2
    environment:
      <<: *watcher-environment
      DROPMESH_TOKEN: ${P2_TOKEN}
    volumes:
      - <<: *drop-folder
        source: ${P2_FOLDER:-./drop/p2}

  scheduler:
    <<: *dropmesh
    command: [tick]
    environment:
      <<: *client-environment
      DROPMESH_TOKEN: ${DROPMESH_TOKEN}
      DROPMESH_EVERY:
    healthcheck:
      # Healthy while some node has finished a tick in the last five minutes.
      test:
        - CMD
        - node
        - -e
        - |
          const headers = { authorization: 'Bearer ' + process.env.DROPMESH_TOKEN };
          for (const url of process.env.DROPMESH_NODES.split(',')) {
            fetch(url + '/status', { headers })
              .then((response) => response.json())
              .then(({ lastSync }) => Date.now() - Date.parse(lastSync) < 300000 && process.exit(0), () => {});
          }
          process.exitCode = 1;
      interval: 10s
      start_period: 2m

  gateway:
    <<: *service
    image: nginx:stable
    user: nginx
    cap_drop: [ALL]
    networks: [mesh, edge]
    ports: ["127.0.0.1:${GATEWAY_PORT:-7400}:8080"]
    volumes: ["./nginx.conf:/etc/nginx/nginx.conf:ro"]
    healthcheck:
      # Its own state, not the nodes'.
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/8080"]
      interval: 5s

  s3:
    <<: *service
    profiles: [s3]
    image: ${COMPOSE_PROJECT_NAME}-s3:local
    pull_policy: never
    build: { context: s3, args: { GARAGE_IMAGE: "${GARAGE_IMAGE:-dxflrs/garage:v2.2.0}" } }
    read_only: true
    cap_drop: [ALL]
    environment:
      S3_KEY_ID: *s3-key-id
      S3_SECRET: ${S3_SECRET:-}
    networks: [mesh]
    tmpfs: ["/tmp:mode=1777"]
    volumes: ["s3:/data"]
    stop_grace_period: 1m
    healthcheck:
      test: [CMD, bash, -c, "test -e /tmp/ready && : </dev/tcp/127.0.0.1/3900"]
      interval: 5s
      start_period: 2m

  cassandra:
    <<: *integration
    image: cassandra:5.0
    environment: { MAX_HEAP_SIZE: 1G, HEAP_NEWSIZE: 256M }
    volumes: ["cassandra:/var/lib/cassandra"]
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/9042"]
      interval: 5s
      start_period: 5m
  opensearch:
    <<: *integration
    image: opensearchproject/opensearch:3.5.0
    environment:
      discovery.type: single-node
      DISABLE_SECURITY_PLUGIN: "true"
      DISABLE_INSTALL_DEMO_CONFIG: "true"
      OPENSEARCH_JAVA_OPTS: -Xms1g -Xmx1g
    volumes: ["opensearch:/usr/share/opensearch/data"]
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/9200"]
      interval: 5s
      start_period: 5m
  kafka:
    <<: *integration
    image: apache/kafka:4.1.2
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/9092"]
      interval: 5s
      start_period: 5m
  indexer:
    <<: *dropmesh
    profiles: [integrations]
    command: [indexer, --port, "7400"]
    environment:
      <<: [*client-environment, *event-environment]
      DROPMESH_TEXT_LIMIT:
      DROPMESH_TOKEN: ${DROPMESH_TOKEN}

networks:
  edge:
  mesh: { internal: true }
  # MongoDB has no password here, so each shares a network with its own node only.
  store-a: { internal: true }
  store-b: { internal: true }
  store-c: { internal: true }

volumes:
  store-a:
  store-b:
  store-c:
  blobs-a:
  blobs-b:
  blobs-c:
  s3:
  exports:
  cassandra:
  opensearch:
  kafka:
