# From the repository's root:
#   docker build -f deploy/Dockerfile -t jobstream:0.1.0 .
#   docker build -f deploy/Dockerfile -t jobstream-shell:0.1.0 --target shell .
#   docker build -f deploy/Dockerfile -t jobstream-postgres:0.1.0 --target postgres .
#   docker build -f deploy/Dockerfile -t jobstream-example-database:0.1.0 --target example-database .
ARG BASE=debian:12-slim

FROM ${BASE} AS build
WORKDIR /source
COPY deploy/setup.sh deploy/
RUN deploy/setup.sh build
COPY . .
RUN cmake --preset release && cmake --build --preset release --parallel "$(nproc)" \
    && deploy/image/gather-runtime.sh build/jobstream /runtime \
    && deploy/image/gather-runtime.sh build/jobstream-postgres /runtime-postgres

# For `jobstream work`, whose commands need a system around them, and whose --url needs libcurl.
FROM ${BASE} AS shell
COPY --from=build /runtime/var/lib/dpkg/status.d /tmp/packages
RUN apt-get update -qq && ls /tmp/packages | xargs apt-get install -y -qq --no-install-recommends libcurl4 ca-certificates \
    && rm -rf /tmp/packages /var/lib/apt/lists/*
COPY --from=build /runtime/usr/local/bin/jobstream /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["jobstream"]

# Debian's PostgreSQL and psql, for the Kubernetes example alone. PostgreSQL's own image starts as root.
FROM ${BASE} AS example-database
# initdb looks up the name of its user.
RUN apt-get update -qq && apt-get install -y -qq --no-install-recommends postgresql && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 65532 --no-log-init example
USER 65532:65532

# The activator for PostgreSQL: the binary and its libraries. It writes no file.
FROM scratch AS postgres
COPY --from=build /runtime-postgres /
# For PGSSLROOTCERT, if a public authority vouches for the database.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /usr/share/doc/ca-certificates/copyright /usr/share/doc/ca-certificates/
ENV PATH=/usr/local/bin
USER 65532:65532
EXPOSE 5573
ENTRYPOINT ["jobstream-postgres"]
CMD ["run", "--http", "*:5573"]

# The sidecar: the binary and its libraries. It writes no file but an ipc socket, if it is given one.
FROM scratch AS sidecar
COPY --from=build /runtime /
ENV PATH=/usr/local/bin
USER 65532:65532
EXPOSE 5570 5571 5572
ENTRYPOINT ["jobstream"]
CMD ["serve", "--listen", "tcp://*:5570", "--push", "tcp://*:5571", "--http", "*:5572"]
