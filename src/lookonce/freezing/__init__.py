"""The hook that PyInstaller finds through an entry point, so that a script freezes with no flags."""

from pathlib import Path


def hook_folders() -> list[str]:
    return [str(Path(__file__).parent)]
