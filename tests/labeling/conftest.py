from drawn_scenes import finder  # noqa: F401
