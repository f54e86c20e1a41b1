"""Wake-ups from inotify, through watchdog. They are only hints: polling in turn finds everything too."""

import logging
import os
import threading
from collections.abc import Callable, Iterable
from itertools import islice

from watchdog.events import (
    FileCreatedEvent,
    FileDeletedEvent,
    FileModifiedEvent,
    FileMovedEvent,
    FileSystemEvent,
    FileSystemEventHandler,
)
from watchdog.observers import Observer

logger = logging.getLogger(__name__)

# Not opening or closing: our own reads would wake us.
_CHANGES: list[type[FileSystemEvent]] = [
    FileCreatedEvent,
    FileDeletedEvent,
    FileModifiedEvent,
    FileMovedEvent,
]
_RETRY_SECONDS = 5.0


class _DirectoryWatch(FileSystemEventHandler):
    """One directory. It has an observer to itself, as a hanging directory holds the observer's lock."""

    def __init__(self, directory: str, on_change: Callable[[str], None]) -> None:
        self._directory, self._on_change = directory, on_change
        self.stopping = threading.Event()
        self.thread = threading.Thread(target=self._keep, name="condor-ledger-watch", daemon=True)
        self.thread.start()

    def on_any_event(self, event: FileSystemEvent) -> None:
        if not event.is_directory:
            for path in filter(None, (event.src_path, event.dest_path)):
                self._on_change(os.fsdecode(path))

    def _keep(self) -> None:
        warned = False
        while not self.stopping.is_set():
            try:
                self._observe()
            except (OSError, RuntimeError) as error:
                if not warned and not isinstance(error, FileNotFoundError):
                    logger.info("cannot watch %s, so it is polled: %s", self._directory, error)
                    warned = True
                self.stopping.wait(_RETRY_SECONDS)

    def _observe(self) -> None:
        """Until told to stop, or until the directory is deleted."""
        os.scandir(self._directory).close()
        observer = Observer()
        observer.schedule(self, self._directory, event_filter=_CHANGES)
        try:
            observer.start()
            self._on_change(self._directory)  # for what was written before the watch began
            while not self.stopping.wait(_RETRY_SECONDS) and all(e.is_alive() for e in observer.emitters):
                pass
        finally:
            observer.stop()


class Watches:
    def __init__(self, limit: int, on_change: Callable[[str], None]) -> None:
        """`on_change` is called from other threads, with a file's path or a watched directory's."""
        self._limit, self._on_change = limit, on_change
        self._watches: dict[str, _DirectoryWatch] = {}

    def __contains__(self, directory: str) -> bool:
        return directory in self._watches

    def keep(self, directories: Iterable[str]) -> None:
        """Watch the first of `directories`, as many as the limit allows, and no others."""
        wanted = set(islice(dict.fromkeys(directories), self._limit))
        for directory in self._watches.keys() - wanted:
            self._watches.pop(directory).stopping.set()
        for directory in wanted - self._watches.keys():
            self._watches[directory] = _DirectoryWatch(directory, self._on_change)

    def close(self) -> list[threading.Thread]:
        """Return the threads that are now stopping."""
        threads = [watch.thread for watch in self._watches.values()]
        self.keep(())
        return threads
