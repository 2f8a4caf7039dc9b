"""A run's checkpoint as a Hugging Face model folder."""

from mathforge_verl.export.model_folder import Exported, export_run

__all__ = ["Exported", "export_run"]
