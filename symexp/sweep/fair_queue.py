"""Hands episodes to threads so that no model can take them all."""

import threading
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator

from symexp.sweep.setup import Episode


class FairQueue:
    """The next episode is of the model with the fewest under way, so a paused model holds only its share."""

    def __init__(self, episodes: Iterable[Episode], *, keep_order: bool) -> None:
        self._waiting: dict[str | None, deque[tuple[int, Episode]]] = defaultdict(deque)
        for place, episode in enumerate(episodes):
            self._waiting[None if keep_order else episode.setup.columns["model"]].append((place, episode))
        self._under_way: Counter[str | None] = Counter()
        self._lock = threading.Lock()

    def __iter__(self) -> Iterator[Episode]:
        """For one thread. Its episode is under way until it asks for the next."""
        while True:
            with self._lock:
                models = [model for model, queue in self._waiting.items() if queue]
                if not models:
                    return
                model = min(models, key=lambda model: (self._under_way[model], self._waiting[model][0][0]))
                self._under_way[model] += 1
                _, episode = self._waiting[model].popleft()
            yield episode
            with self._lock:
                self._under_way[model] -= 1
