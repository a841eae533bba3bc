# From the repository's root:
#   docker build -f deploy/Dockerfile -t jobstream:0.1.0 .
#   docker build -f deploy/Dockerfile -t jobstream-shell:0.1.0 --target shell .
ARG BASE=debian:12-slim

FROM ${BASE} AS build
WORKDIR /source
COPY deploy/setup.sh deploy/
RUN deploy/setup.sh build
COPY . .
RUN cmake --preset release && cmake --build --preset release --parallel "$(nproc)" \
    && deploy/image/gather-runtime.sh build/jobstream /runtime

# For `jobstream work`, whose commands need a system around them, and whose --url needs libcurl.
FROM ${BASE} AS shell
COPY --from=build /runtime/var/lib/dpkg/status.d /tmp/packages
RUN apt-get update -qq && ls /tmp/packages | xargs apt-get install -y -qq --no-install-recommends libcurl4 ca-certificates \
    && rm -rf /tmp/packages /var/lib/apt/lists/*
COPY --from=build /runtime/usr/local/bin/jobstream /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["jobstream"]

# The sidecar: the binary and its libraries. It writes no file but an ipc socket, if it is given one.
FROM scratch AS sidecar
COPY --from=build /runtime /
ENV PATH=/usr/local/bin
USER 65532:65532
EXPOSE 5570 5571 5572
ENTRYPOINT ["jobstream"]
CMD ["serve", "--listen", "tcp://*:5570", "--push", "tcp://*:5571", "--http", "*:5572"]
