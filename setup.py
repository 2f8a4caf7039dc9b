"""Ships the top-level hydra_configs folder inside the package; the rest is in pyproject.toml."""

from setuptools import find_packages, setup

CONFIGS = "mathforge_verl.hydra_configs"

setup(
    packages=[*find_packages(include=["mathforge_verl*"]), CONFIGS],
    package_dir={CONFIGS: "hydra_configs"},
    package_data={CONFIGS: ["**/*.yaml"], "mathforge_verl": ["py.typed", "reports/templates/*"]},
    include_package_data=False,
)
