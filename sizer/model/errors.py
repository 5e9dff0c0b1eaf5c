"""The one error that sizer raises on purpose."""


class SizerError(Exception):
    """The input or the call cannot be used. The command line prints it and exits with 2.

    `message` names the file and the cause; `fix` says what to do about it.
    """

    def __init__(self, message: str, fix: str = "") -> None:
        super().__init__(message, fix)
        self.message = message
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.message}\n  {self.fix}" if self.fix else self.message
