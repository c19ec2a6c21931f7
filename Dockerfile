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
