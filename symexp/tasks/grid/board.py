"""Sets of cells and shortest paths between them, made fast for the metric by giving each cell one bit."""

from collections.abc import Iterable
from functools import lru_cache

from symexp.tasks.grid.world import MOVES, Position

Cell = int
"""The number of a cell on its `Board`."""

CellSet = int
"""A set of cells. `|`, `&` and `^` work as for Python's sets, 0 is the empty set, and `bit_count()` is the size."""


class Board:
    """Numbers the open cells of a map. Nothing outside this class needs to know which bit stands for which cell.

    Cells are numbered row by row. Every row has a spare column, so that the neighbours of a whole set are four shifts
    and never wrap round an edge.
    """

    def __init__(self, width: int, open_cells: frozenset[Position]) -> None:
        self._stride = stride = width + 1
        self.offsets = {move: dx + dy * stride for move, (dx, dy) in MOVES.items()}
        """What each move adds to the number of a cell."""
        self.positions = {self.cell_at(position): position for position in open_cells}
        """The position of each open cell."""
        self.open_cells = self.set_of(open_cells)

    def cell_at(self, position: Position) -> Cell:
        return position[0] + position[1] * self._stride

    def only(self, cell: Cell) -> CellSet:
        return 1 << cell

    def around(self, cell: Cell) -> CellSet:
        """Return the set of a cell and its open neighbours."""
        bit, stride = 1 << cell, self._stride
        return (bit | bit << 1 | bit >> 1 | bit << stride | bit >> stride) & self.open_cells

    def set_of(self, positions: Iterable[Position]) -> CellSet:
        cells = 0
        for x, y in positions:
            cells |= 1 << (x + y * self._stride)
        return cells

    def positions_in(self, cells: CellSet) -> frozenset[Position]:
        return frozenset(position for cell, position in self.positions.items() if cells >> cell & 1)

    def contains(self, cells: CellSet, cell: Cell) -> bool:
        return cells >> cell & 1 == 1

    def first(self, cells: CellSet) -> Cell:
        """Return the leftmost cell in the lowest row of a set that is not empty."""
        return (cells & -cells).bit_length() - 1

    def nearest(self, origin: Cell, targets: CellSet, within: CellSet) -> tuple[CellSet, int]:
        """Return the nearest targets inside `within` and the moves to them. Both are 0 if there is no way to any."""
        stride, wave, unreached, moves = self._stride, 1 << origin, within, 0
        while not wave & targets:
            unreached ^= wave
            wave = (wave << 1 | wave >> 1 | wave << stride | wave >> stride) & unreached
            if not wave:
                return 0, 0
            moves += 1
        return wave & targets, moves

    def distance(self, origin: Cell, targets: CellSet, within: CellSet) -> int:
        return self.nearest(origin, targets, within)[1]

    def most_gained(self, start: Cell, end: Cell, targets: CellSet, within: CellSet) -> int:
        """Return the most by which `end` is nearer than `start` to some target, and at least 0."""
        before, after = self._by_distance(start, targets, within), self._by_distance(end, targets, within)
        gains = [far - near for far, were in before.items() for near, are in after.items() if were & are]
        return max([0, *gains])

    def starts_shortest_path(self, origin: Cell, cell: Cell, targets: CellSet, within: CellSet) -> bool:
        """Return whether the move from `origin` to `cell` begins a shortest path to some target, inside `within`.

        Two breadth-first waves spread in step, one from each of the two cells. The wave from `cell` keeps only what the
        other has not reached yet, which are the cells that are nearer to `cell` than to `origin`.
        """
        stride = self._stride
        wave, ahead = 1 << origin, 1 << cell
        unreached = within ^ wave
        while not ahead & targets:
            wave = (wave << 1 | wave >> 1 | wave << stride | wave >> stride) & unreached
            unreached ^= wave
            if not (ahead and unreached & targets):
                return False
            ahead = (ahead << 1 | ahead >> 1 | ahead << stride | ahead >> stride) & unreached
        return True

    def _by_distance(self, origin: Cell, targets: CellSet, within: CellSet) -> dict[int, CellSet]:
        """Return the targets that lie at each distance from `origin`."""
        found = {}
        stride, wave, unreached, moves = self._stride, 1 << origin, within, 0
        while wave:
            if wave & targets:
                found[moves] = wave & targets
            unreached ^= wave
            wave = (wave << 1 | wave >> 1 | wave << stride | wave >> stride) & unreached
            moves += 1
        return found


@lru_cache(maxsize=16)
def board_of(width: int, open_cells: frozenset[Position]) -> Board:
    """Return the board of a map. The walks on one map share it."""
    return Board(width, open_cells)
