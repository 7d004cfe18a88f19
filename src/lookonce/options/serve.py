"""The options of serve."""

from lookonce.errors import UsageError
from lookonce.options.modes import ImageOptions
from lookonce.options.parsing import option, options_class

KEY_VARIABLE = "LOOKONCE_KEY"


@options_class()
class ServeOptions(ImageOptions):
    mode = "serve"

    host: str = option("127.0.0.1", "the address to listen on; 0.0.0.0 lets other machines in, with a key")
    port: int = option(8000, "0 for any that is free", 0, 65535)
    key: str | None = option(None, f"what requests must send; or set {KEY_VARIABLE}; made up if one is needed")
    queue: int = option(64, "how many requests may wait; more get 503", 0)
    max_megabytes: float = option(20.0, "a larger upload gets 413", 0.001, 2000)
    max_megapixels: float = option(64.0, "a larger image gets 413", 0.001, 500)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.key is not None and not (
            self.key.isascii() and self.key.isprintable() and self.key.split() == [self.key]
        ):
            raise UsageError(
                "A key goes in a header, so it takes ASCII letters, digits and punctuation, and no spaces."
            )
