"""Bringing the document of an earlier format version up to today's. docs/formats.md lists the differences."""

from typing import Any


def migrated(document: dict[str, Any]) -> dict[str, Any]:
    if document["format_version"] < 2:
        weights = document.get("weights", document)
        weights["skeleton"] = weights["tile"] = weights["architecture"]["normalisation"] = None
        if "recipe" in document:
            document["kept"] = None
            document["recipe"] |= {"erasing": 0.0, "auto_augment": "off"}
    return document
