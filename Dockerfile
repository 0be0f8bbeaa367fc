# One image for the operator, the search pods and the sync Jobs. image/rootfs.sh is the list of what is in it.
FROM mambaorg/micromamba:2.3.2 AS micromamba

FROM rust:1.100-bookworm AS build
COPY --from=micromamba /bin/micromamba /usr/local/bin/
RUN apt-get update && apt-get install --yes --no-install-recommends binutils ca-certificates git openssh-client
WORKDIR /src
COPY scripts/tools.sh scripts/
RUN scripts/tools.sh zoekt ctags nss_wrapper
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo build --locked --release --package codeindex \
    && PATH=$(scripts/tools.sh --bin):$PATH image/rootfs.sh /rootfs target/release/codeindex

FROM scratch
COPY --from=build /rootfs /
ENV PATH=/usr/local/bin:/usr/bin:/bin
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/codeindex"]
