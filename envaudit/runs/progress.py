"""How long work tells of its progress."""


class Progress:
    """This one does nothing with what it hears."""

    def say(self, line: str) -> None:
        """Something that the user should know."""

    def begin(self, stage: str, total: int) -> None:
        """A pass over `total` environments starts. Nothing may be drawn in the background of the stage `perf`."""

    def tick(self, title: str, news: str, is_notable: bool = False) -> None:
        """An environment of the current pass is done."""
