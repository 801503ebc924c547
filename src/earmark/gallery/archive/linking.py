"""Which person each of the archive's voices is. Each function is part of a transaction, and reads no recording."""

from collections.abc import Collection

import numpy as np

from earmark.arrays import Array
from earmark.gallery import store
from earmark.gallery.archive import embeddings, people
from earmark.gallery.archive.similarity import Sums, probability, similarity_of
from earmark.gallery.database import Database

# The diariser has told a recording's voices apart, so a second one needs this margin to be the same person.
_SECOND_VOICE = 0.1
_CLEARLY = 0.1  # A voice leaves its person only for one whom it matches this much better.
_ROUNDS = 3  # Voices that move make their new person better known, so that others may follow.
_BLOCK = 512  # voices that are scored at once
_NOBODY = -1

_EMBEDDINGS = """SELECT coalesce(embeddings.voice, 0), coalesce(voices.speaker, recordings.speaker, -1),
    confirmed IS NULL AND embeddings.voice NOT NULL, band, embeddings.seconds, vector FROM embeddings
    LEFT JOIN voices ON voices.id = embeddings.voice LEFT JOIN recordings ON recordings.id = embeddings.recording
    WHERE model = ? AND vector NOT NULL"""


class _Embeddings:
    """All embeddings in memory, a row each. `voices` is 0 for an enrolled recording, and only `movable` rows move."""

    def __init__(self, db: Database) -> None:
        model = store.setting(db, embeddings.MODEL) or ""
        rows = db.rows(_EMBEDDINGS, model)
        self._db, self._similarity = db, similarity_of(model)
        table = np.array([row[:5] for row in rows], float).reshape(-1, 5)
        self.voices, self.speakers, self.movable, self._bands = table[:, :4].astype(int).T
        self._seconds = table[:, 4].astype(np.float32)
        self._vectors = embeddings.unpack([row[5] for row in rows]) if rows else np.zeros((0, 1), np.float32)
        self._rejections = set(db.rows("SELECT voice, speaker FROM rejections"))
        self.known = np.setdiff1d(self.speakers, [_NOBODY])

    def of_rows(self, rows: Array) -> Sums:
        """Each of the rows alone."""
        return Sums.of(self._vectors[rows], self._seconds[rows], self._bands[rows], np.arange(len(rows)), len(rows))

    def of_people(self, speakers: Array) -> Sums:
        """All that is known of each of the speakers, whose ids are in order."""
        groups = np.where(np.isin(self.speakers, speakers), np.searchsorted(speakers, self.speakers), -1)
        return Sums.of(self._vectors, self._seconds, self._bands, groups, len(speakers))

    def margins(self, voices: Sums, candidates: Sums) -> Array:
        """[voices, candidates]."""
        return self._similarity.margins(voices, candidates, len(self.known))

    def own_margins(self, rows: Array) -> Array:
        """Each row's margin to the rest of its own person, which is minus infinity if there is no rest."""
        owners, positions = np.unique(self.speakers[rows], return_inverse=True)
        own = self.of_rows(rows)
        margins = self._similarity.paired_margins(own, self.of_people(owners)[positions] - own, len(self.known))
        return np.where(self.speakers[rows] == _NOBODY, -np.inf, margins)

    def allows(self, row: int, speaker: int) -> bool:
        """Whether the row could move to a speaker: it is not theirs, and the user has not taken it from them."""
        return self.speakers[row] != speaker and (self.voices[row], speaker) not in self._rejections

    def give(self, row: int, speaker: int, margin: float) -> None:
        """Link a voice to a speaker."""
        self.speakers[row] = speaker
        query = "UPDATE voices SET speaker = ?, probability = ? WHERE id = ?"
        self._db.execute(query, (int(speaker), probability(margin), int(self.voices[row])))


def link(db: Database, voices: Collection[int]) -> None:
    """Give each of one recording's `voices` to the person whom it matches, or else to a new provisional speaker."""
    table, founded = _Embeddings(db), []
    rows = np.flatnonzero(np.isin(table.voices, list(voices)) & (table.speakers == _NOBODY))
    if len(table.known) and len(rows):
        margins, taken = table.margins(table.of_rows(rows), table.of_people(table.known)), set()
        for position in np.argsort(-margins.max(1)):
            row, speaker, margin = rows[position], table.known[margins[position].argmax()], margins[position].max()
            if margin > (_SECOND_VOICE if speaker in taken else 0) and table.allows(row, speaker):
                table.give(row, speaker, margin)
                taken.add(speaker)
    for row in rows[table.speakers[rows] == _NOBODY]:
        if new := people.found(db, int(table.voices[row])):
            table.speakers[row] = new
            founded.append(new)
    # Someone who said too little in earlier recordings may be known now.
    earlier = (table.speakers == _NOBODY) & ~np.isin(table.voices, list(voices))
    _attract(table, np.array(founded, int), np.flatnonzero(earlier))


def relink(db: Database, speakers: Collection[int]) -> None:
    """Give to `speakers`, of whom more is known now, the voices that match them better than their present people."""
    table = _Embeddings(db)
    focus = np.intersect1d(table.known, list(speakers))
    provisional = people.provisional(db)
    _absorb(db, table, np.setdiff1d(focus, provisional), np.intersect1d(table.known, provisional))
    for _ in range(_ROUNDS):
        if not _attract(table, focus, np.flatnonzero(table.movable)):
            break


def _absorb(db: Database, table: _Embeddings, named: Array, provisional: Array) -> None:
    """A provisional speaker's voices vouch for each other, so they are compared with the `named` people together."""
    if not len(named):
        return
    candidates = table.of_people(named)
    for start in range(0, len(provisional), _BLOCK):
        block = provisional[start : start + _BLOCK]
        margins = table.margins(table.of_people(block), candidates)
        for position in np.flatnonzero(margins.max(1) > 0):
            rows, speaker = np.flatnonzero(table.speakers == block[position]), named[margins[position].argmax()]
            if all(table.voices[row] and table.allows(row, speaker) for row in rows.tolist()):
                for row in rows.tolist():
                    table.give(row, speaker, margins[position].max())
                db.execute("UPDATE voices SET speaker = ? WHERE speaker = ?", (int(speaker), int(block[position])))


def _attract(table: _Embeddings, speakers: Array, rows: Array) -> bool:
    """Move those of the rows that match one of the `speakers` best. Returns whether any moved."""
    if not len(speakers):
        return False
    candidates, moves = table.of_people(speakers), []
    for start in range(0, len(rows), _BLOCK):
        block = rows[start : start + _BLOCK]
        margins = table.margins(table.of_rows(block), candidates)
        margins[table.speakers[block, None] == speakers] = -np.inf
        for position in np.flatnonzero(margins.max(1) > 0):
            if table.allows(block[position], speaker := speakers[margins[position].argmax()]):
                moves.append((block[position], speaker, margins[position].max()))
    if not moves:
        return False
    own = table.own_margins(np.array([row for row, _, _ in moves]))
    moves = [move for move, margin in zip(moves, own, strict=True) if move[2] > margin + _CLEARLY]
    for move in moves:
        table.give(*move)
    return bool(moves)
