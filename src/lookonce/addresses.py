"""Removes the credentials in URLs from everything that is shown or saved."""

import re

# Up to the last @, since people paste passwords that hold @, /, # and spaces as they are.
# But host:80/a@2x.png and host:80/?password=a@b have no user.
_USER = re.compile(r"(?<=://)(?:[^\s/:]*:(?!\d+/[^\s@]*(?:=|@\dx\.))(?:(?!://).)*|[^\s/]*)@")
_PARAMETER = re.compile(r"(?i)((?:pass(?:word|wd|phrase)?|pwd|pas|token|secret|auth|key|sig(?:nature)?)=)[^\s&;]+")
_URL = re.compile(r"\w://\S+")


def without_secrets(text: str) -> str:
    """Remove the user and password from every URL in `text`, and mask query parameters such as `token=`."""
    return _URL.sub(lambda url: _PARAMETER.sub(r"\1***", url[0]), _USER.sub("", text))
