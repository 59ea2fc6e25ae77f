"""Saving a run to a folder or an object store, and opening it again. docs/checkpoints.md gives the format."""

from daskboot.checkpoint.identity import identity
from daskboot.checkpoint.store import Checkpoint, load, open_checkpoint, require_empty, save, stored_plan

__all__ = ["Checkpoint", "identity", "load", "open_checkpoint", "require_empty", "save", "stored_plan"]
