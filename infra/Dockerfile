FROM node:24-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts --no-audit --no-fund

FROM node:24-slim
# Name lookups get half of this pool. With the default of 4, those of a stopped node hold up those of the live ones.
ENV NODE_ENV=production UV_THREADPOOL_SIZE=32
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
# A volume that is mounted on one of these takes over its owner.
RUN install -d -o node -g node /exports /blobs
USER node
EXPOSE 7400
# For a node. The compose file has the checks of the watchers and the scheduler.
# The check starts a Node of its own, which takes seconds while a small machine starts a whole stack.
HEALTHCHECK --interval=5s --timeout=30s --start-period=2m \
  CMD ["node", "-e", "fetch(`http://127.0.0.1:${process.env.DROPMESH_PORT || 7400}/health`).then((r) => process.exit(r.ok ? 0 : 1))"]
ENTRYPOINT ["node", "/app/dist/dropmesh.js"]
