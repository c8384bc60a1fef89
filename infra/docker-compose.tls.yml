# Adds HTTPS to the gateway, for other machines. See docs/containers.md.
services:
  gateway:
    # Whoever may read the key.
    user: ${DROP_UID:-1000}:${DROP_GID:-1000}
    ports: ["${TLS_ADDRESS:-0.0.0.0}:${TLS_PORT:-7443}:8443"]
    volumes:
      - ./nginx.tls.conf:/etc/nginx/tls/tls.conf:ro
      - type: bind
        source: ${TLS_CERT:?set it in infra/.env}
        target: /etc/nginx/tls/cert.pem
        read_only: true
        bind: { create_host_path: false }
      - type: bind
        source: ${TLS_KEY:?set it in infra/.env}
        target: /etc/nginx/tls/key.pem
        read_only: true
        bind: { create_host_path: false }
