ARG GARAGE_IMAGE
FROM ${GARAGE_IMAGE} AS garage

# Garage's own image has no shell, and a new server has to be given its layout, key and buckets.
FROM node:24-slim
COPY --from=garage /garage /usr/local/bin/garage
COPY --chown=node:node start.sh garage.toml /etc/garage/
# A volume that is mounted here takes over its owner.
RUN install -d -o node -g node /data
ENV GARAGE_CONFIG_FILE=/etc/garage/garage.toml RUST_LOG=warn
USER node
ENTRYPOINT ["bash", "/etc/garage/start.sh"]
