"""Optuna's journal file, made to outlast a process that is killed while it writes."""

import os
from pathlib import Path

import filelock
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.storages.journal._file import BaseJournalFileLock


def open_journal(path: Path) -> JournalStorage:
    path.touch()
    lock = _MendingLock(path)
    lock.acquire()  # before the first read
    lock.release()
    return JournalStorage(JournalFileBackend(str(path), lock))


class _MendingLock(BaseJournalFileLock):
    """The system frees it when its holder dies. Optuna's own is a symlink, which stays behind."""

    def __init__(self, journal: Path) -> None:
        self.journal, self.lock = journal, filelock.FileLock(journal.with_name(".journal.lock"))

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return type(self), (self.journal,)  # a trial takes its storage to a worker

    def acquire(self) -> bool:
        """Cuts off a torn last line, which the next record would otherwise be joined to."""
        self.lock.acquire()
        with self.journal.open("r+b") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
            if file.read() not in (b"", b"\n"):
                file.seek(0)
                file.truncate(file.read().rfind(b"\n") + 1)
        return True

    def release(self) -> None:
        self.lock.release()
