# This image has not been built or run. It is meant to be used like this:
#
#   docker build -t countersign .
#   docker run -d --name gateway --stop-timeout 45 -v countersign:/state --env-file aws.env \
#       -p 127.0.0.1:4570-4571:4570-4571 countersign
#   docker exec gateway countersign env
#   docker cp gateway:/state/tls/ca.pem .
#
# aws.env holds the gateway's AWS_REGION and keys. A shutdown gives calls that were sent 30 s, and the last anchor 5 s.
# The image serves https, so point the agent's AWS_CA_BUNDLE, NODE_EXTRA_CA_CERTS and RCLONE_CA_CERT at that ca.pem.

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /out && install -d -m 0700 /out/state

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /out/bin/countersign /usr/local/bin/countersign
COPY --from=build --chown=nonroot:nonroot /out/state /state
ENV COUNTERSIGN_STATE=/state
VOLUME /state
EXPOSE 4570 4571
ENTRYPOINT ["countersign"]
CMD ["serve", "--listen", "0.0.0.0:4570", "--console", "0.0.0.0:4571", "--tls", "--log-format", "json"]
