# Not built or run here. From the repository's root:
#   docker build -f examples/server/Dockerfile -t fuseloop-server .
# Debian, because the file store's lock has no build for Alpine.
FROM node:22-bookworm-slim
WORKDIR /app

# hono, pg and tsx are dev dependencies of this repository. The example runs from source, so nothing is built.
COPY package.json package-lock.json tsconfig.json ./
RUN npm ci --ignore-scripts && npm cache clean --force && install -d -o node -g node /data
COPY src src
COPY examples/shared examples/shared
COPY examples/server examples/server

# The image's "node" user, by number so that Kubernetes can check runAsNonRoot.
USER 1000:1000
VOLUME /data
EXPOSE 8787
# No npm or shell in between, so SIGTERM reaches the server.
ENTRYPOINT ["node", "--import", "tsx", "examples/server/main.ts", "--host", "0.0.0.0", "--dir", "/data"]
