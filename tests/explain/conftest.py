from pages import browser, visit  # noqa: F401
