"""The gallery's tables in each format, and the migration between them. docs/formats.md describes them."""

from earmark.gallery.database import Database

VERSION = 2

_FIRST_TABLES = {
    "settings": "(key TEXT PRIMARY KEY, value NOT NULL)",
    "speakers": "(id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE)",
    "recordings": """(
        id INTEGER PRIMARY KEY AUTOINCREMENT, speaker INTEGER NOT NULL REFERENCES speakers ON DELETE CASCADE,
        digest BLOB NOT NULL UNIQUE, path TEXT NOT NULL, session TEXT, copies TEXT, text TEXT, gender TEXT,
        speech_seconds REAL NOT NULL)""",
    "audio": "(recording INTEGER PRIMARY KEY REFERENCES recordings ON DELETE CASCADE, flac BLOB NOT NULL)",
}
_FIRST_CACHE = "evidence", "profiles", "pooled"

_ADDED_COLUMNS = {
    "speakers": {"provisional": "INTEGER", "stale": "INTEGER"},
    "recordings": {
        "start": "REAL",
        "end": "REAL",
        "added": "TEXT",
        "voice": "INTEGER REFERENCES voices ON DELETE SET NULL",
        "source_digest": "BLOB",
    },
}
_ADDED_TABLES = {
    "archive": """(
        id INTEGER PRIMARY KEY AUTOINCREMENT, digest BLOB NOT NULL UNIQUE, path TEXT NOT NULL, file BLOB, stat TEXT,
        channel INTEGER, track INTEGER, start REAL, end REAL, seconds REAL NOT NULL, added TEXT NOT NULL,
        transcript BLOB, redacted INTEGER, loudness BLOB)""",
    "duplicates": """(
        digest BLOB PRIMARY KEY, recording INTEGER NOT NULL REFERENCES archive ON DELETE CASCADE, file BLOB,
        stat TEXT)""",
    "uploads": "(recording INTEGER PRIMARY KEY REFERENCES archive ON DELETE CASCADE, opus BLOB NOT NULL)",
    "voices": """(
        id INTEGER PRIMARY KEY AUTOINCREMENT, recording INTEGER NOT NULL REFERENCES archive ON DELETE CASCADE,
        number INTEGER, seconds REAL NOT NULL, speaker INTEGER REFERENCES speakers ON DELETE SET NULL,
        probability REAL NOT NULL DEFAULT 0, confirmed INTEGER)""",
    "samples": """(
        voice INTEGER PRIMARY KEY REFERENCES voices ON DELETE CASCADE, seconds REAL NOT NULL, rate INTEGER NOT NULL,
        spans BLOB NOT NULL, opus BLOB NOT NULL)""",
    "embeddings": """(
        voice INTEGER UNIQUE REFERENCES voices ON DELETE CASCADE,
        recording INTEGER UNIQUE REFERENCES recordings ON DELETE CASCADE,
        model TEXT NOT NULL, band INTEGER NOT NULL, seconds REAL NOT NULL, vector BLOB)""",
    "turns": """(
        id INTEGER PRIMARY KEY AUTOINCREMENT, voice INTEGER NOT NULL REFERENCES voices ON DELETE CASCADE,
        start REAL NOT NULL, end REAL NOT NULL, confidence REAL NOT NULL, vector BLOB)""",
    "words": """(
        turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE, start REAL NOT NULL, end REAL NOT NULL,
        text TEXT NOT NULL)""",
    "rejections": """(
        voice INTEGER NOT NULL REFERENCES voices ON DELETE CASCADE,
        speaker INTEGER NOT NULL REFERENCES speakers ON DELETE CASCADE, PRIMARY KEY (voice, speaker))""",
}
_ADDED_INDEXES = [
    ("recordings", "voice"),
    ("recordings", "source_digest"),
    ("archive", "file"),
    ("voices", "recording"),
    ("voices", "speaker"),
    ("turns", "voice"),
    ("words", "turn"),
]


def version(db: Database) -> int:
    """The format of the file."""
    return int(db.value("PRAGMA user_version"))


def truth(db: Database) -> tuple[str, ...]:
    """The names of the file's tables, but for its cache."""
    return (*_FIRST_TABLES, *(_ADDED_TABLES if version(db) > 1 else ()))


def create(db: Database) -> None:
    """Make the tables in an empty file. It goes through the migration, so that all files have one layout."""
    for table, columns in _FIRST_TABLES.items():
        db.execute(f"CREATE TABLE {table} {columns}")
    db.execute("CREATE INDEX recordings_by_speaker ON recordings (speaker)")
    migrate(db)


def migrate(db: Database) -> None:
    """Bring the file to the current format, as part of the transaction that is open. It rewrites no audio."""
    if version(db) < VERSION:
        for table in _FIRST_CACHE:
            db.execute(f"DROP TABLE IF EXISTS {table}")
        for table, definition in _ADDED_TABLES.items():
            db.execute(f"CREATE TABLE {table} {definition}")
        for table, columns in _ADDED_COLUMNS.items():
            for column, kind in columns.items():
                db.execute(f"ALTER TABLE {table} ADD COLUMN {column} {kind}")
        for table, column in _ADDED_INDEXES:
            db.execute(f"CREATE INDEX {table}_by_{column} ON {table} ({column})")
        db.execute(f"PRAGMA user_version = {VERSION}")
    db.execute("CREATE TABLE IF NOT EXISTS cache (key TEXT PRIMARY KEY, data BLOB NOT NULL)")


def view_as_current(db: Database) -> None:
    """Let this connection read an earlier format as the current one, without changing the file."""
    if version(db) < VERSION:
        for table, definition in _ADDED_TABLES.items():
            db.execute(f"CREATE TEMP TABLE {table} {definition}")
        for table, columns in _ADDED_COLUMNS.items():
            empty = ", ".join(f"NULL AS {column}" for column in columns)
            db.execute(f"CREATE TEMP VIEW {table} AS SELECT *, {empty} FROM main.{table}")
