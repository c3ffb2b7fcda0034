"""Why a connection's last turn failed. Kept on the board, since the bucket may be what fails."""

import msgspec

from storage.problems import Problem
from sync.board import Board

_KEEP_SECONDS = 3_600


def note_fault(board: Board, name: str, error: Exception) -> None:
    board.put(f"fault:{name}", msgspec.json.encode(Problem.of(error)).decode(), _KEEP_SECONDS)


def clear_fault(board: Board, name: str) -> None:
    board.remove(f"fault:{name}")


def fault(board: Board, name: str) -> Problem | None:
    problem = board.get(f"fault:{name}")
    return msgspec.json.decode(problem, type=Problem) if problem else None
