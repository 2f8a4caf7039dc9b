"""The environment variables that keep an embedded Ray, and what runs on it, to this machine."""

import os
import secrets
import sys
from pathlib import Path


def loopback_environment(scratch: Path) -> dict[str, str]:
    """Set these before Ray is imported."""
    interface = "lo0" if sys.platform == "darwin" else "lo"
    return {
        # Despite its name, this is what makes Ray take 127.0.0.1 as the node's address and bind to it.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "GLOO_SOCKET_IFNAME": interface,
        "NCCL_SOCKET_IFNAME": interface,
        "VLLM_HOST_IP": "127.0.0.1",
        "VLLM_NO_USAGE_STATS": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        # torch's default TCP store listens on every interface.
        "DIST_INIT_METHOD": f"file://{scratch / 'rendezvous'}",
    }


def token_environment() -> dict[str, str]:
    """For a new Ray and all that joins it. Ray would make a token itself, but leave it in the home folder."""
    return {} if "RAY_AUTH_MODE" in os.environ else {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
