"""Reading what earlier releases stored as if today's had."""

from typing import Any


def from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had `about` and `engines` in place of the plan."""
    if not old["n_resamples"]:
        return old
    about = old["about"]
    models = zip(about["names"], about["models"], about["resamplings"], strict=True)
    origin = {"command": about["command"], "opening": about["opening"]} if "command" in about else None
    plan = {
        **{key: about[key] for key in ("kind", "parameter", "data", "random_state", "tol", "cap", "versions")},
        "models": [{"name": name, "description": text, "resampling": scheme} for name, text, scheme in models],
        "notes": about.get("added", []),
        "origin": origin,
        "fingerprint": about.get("fingerprint"),
        "passes": [{"models": [at], "engine": name, "reason": why} for at, (name, why) in enumerate(old["engines"])],
    }
    return {key: value for key, value in old.items() if key not in ("about", "engines")} | {"plan": plan}
