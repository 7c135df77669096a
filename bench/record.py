# SPDX-License-Identifier: MIT
"""What was measured for one case."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass
class Record:
    name: str
    group: str
    seconds: float
    peers: dict[str, float]
    limit: float | None = None  # the seconds that the machine needs for the arithmetic or traffic
    one_thread: float | None = None
    rate: str = ""

    @property
    def fastest_peer(self) -> str:
        return min(self.peers, key=self.peers.__getitem__)

    @property
    def ratio(self) -> float:
        return self.peers[self.fastest_peer] / self.seconds

    @property
    def share(self) -> float:
        return (self.limit or 0) / self.seconds

    @property
    def scaling(self) -> float:
        return (self.one_thread or 0) / self.seconds
