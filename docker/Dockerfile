# From the repository's root: docker build -f docker/Dockerfile -t mathforge-verl .

# The base of veRL's own image for CUDA 13, docker/Dockerfile.uv.cu130. vLLM compiles kernels at run time.
FROM nvidia/cuda:13.0.2-devel-ubuntu24.04

# InfiniBand libraries for NCCL, and wget for KubeRay's health probes.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        build-essential ca-certificates ibverbs-providers libibverbs1 libnuma1 python3-dev python3-venv wget \
    && rm -rf /var/lib/apt/lists/*

# flash-attn is compiled for these GPUs (80 is the A100, 90 the H100), in jobs that each need gigabytes of memory.
ARG FLASH_ATTN_CUDA_ARCHS="80;90"
ARG MAX_JOBS=8

WORKDIR /opt/mathforge
COPY Makefile README.md constraints.txt pyproject.toml setup.py ./
COPY hydra_configs hydra_configs
COPY mathforge_verl mathforge_verl
# The cache keeps the compiled flash-attn for the next build.
RUN --mount=type=cache,target=/root/.cache/uv UV_LINK_MODE=copy make install-gpu

ENV PATH="/opt/mathforge/.venv/bin:${PATH}"
# Without the empty address, Ray still reports that its statistics are off.
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL="" VLLM_NO_USAGE_STATS=1

# Ubuntu's own user. A runtime may choose another: nothing in the image needs writing.
USER 1000:1000
WORKDIR /home/ubuntu
CMD ["mathforge", "check"]
