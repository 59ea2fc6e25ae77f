import json

from daskboot.checkpoint import manifest


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def rewrite(folder, change):
    """Change the manifest, and make its checksum fit."""
    stored = json.loads((folder / "daskboot.json").read_text())
    change(stored["run"])
    (folder / "daskboot.json").write_text(json.dumps({**stored, "crc32": manifest.checksum(stored["run"])}))
