# SPDX-License-Identifier: MIT
"""Running a program on Vulkan under the Khronos validation layer, and hearing what that says."""

import os
import re
from pathlib import Path

LAYER = Path("/usr/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json")
DRIVERS = Path("/usr/share/vulkan/icd.d")
SETTINGS = Path(__file__).resolve().parent.parent / "tests/backends/vulkan/vk_layer_settings.txt"
MESSAGE = re.compile(r"^.*Validation (?:Error|Warning|Performance Warning).*", re.MULTILINE)


def lavapipe() -> Path | None:
    return next(DRIVERS.glob(f"lvp_icd.{os.uname().machine}.json"), None) or next(
        DRIVERS.glob("lvp_icd.json"), None
    )


def missing(build: Path) -> str | None:
    """Why the tests cannot run on lavapipe, if they cannot."""
    needs = {
        "libvulkan-dev or libshaderc-dev": (build / "vulkan-shim/libvulkan.so.1").exists(),
        "mesa-vulkan-drivers": lavapipe(),
        "vulkan-validationlayers": LAYER.exists(),
    }
    return next((f"missing package {name}" for name, is_here in needs.items() if not is_here), None)


def validated() -> dict[str, str]:
    """The variables that turn the layer on, where it is installed."""
    variables = {
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_LAYER_SETTINGS_PATH": str(SETTINGS),
    }
    return variables if LAYER.exists() else {}


def on_lavapipe() -> dict[str, str]:
    """The same, with lavapipe as both vulkan:0 and vulkan:1, and its compiled code kept."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "libtensor"
    cache.mkdir(parents=True, exist_ok=True)
    return validated() | {
        "VK_ICD_FILENAMES": f"{lavapipe()}:/.{lavapipe()}",  # the loader drops a repeated name
        "NODEVICE_SELECT": "1",
        "MESA_SHADER_CACHE_DIR": str(cache),
        "LT_DEVICE": "vulkan:0",
    }


def complaints(output: str) -> list[str]:
    return MESSAGE.findall(output)
