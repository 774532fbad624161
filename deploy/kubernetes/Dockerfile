# The image for boxrun's pods. The build's context is a folder that holds a static `boxrun`, such as
# `bin` in a release's tarball, or the folder in which `make static` leaves it:
#
#   docker build -f deploy/kubernetes/Dockerfile -t REGISTRY/boxrun:1 target/x86_64-unknown-linux-gnu/release
#
# To add an agent or a toolchain, build on this image. Install outside /home/boxrun and /tmp, which the
# pod covers with empty volumes, and put no key in the image:
#
#   FROM REGISTRY/boxrun:1
#   USER root
#   RUN apt-get update && apt-get install -y --no-install-recommends nodejs npm \
#       && npm install --global @anthropic-ai/claude-code
#   USER 1000:1000
ARG BASE=debian:13-slim
FROM $BASE

RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates curl git jq less make patch procps python3 ripgrep unzip xz-utils \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --user-group --create-home --shell /bin/bash boxrun

COPY --chmod=755 boxrun /usr/local/bin/boxrun
USER 1000:1000
CMD ["boxrun", "remote", "hold"]
