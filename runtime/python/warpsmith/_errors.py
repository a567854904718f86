"""The package's exceptions."""


class Error(Exception):
    """Warpsmith refused a call, or a device failed. The message gives the cause."""


class FaultError(Error):
    """A run met a value that it cannot take. Its results are void, but the model stays usable."""


class CompileError(Error):
    """The compiler did not produce a bundle. `status` is its exit status: 1 if it refused."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status
