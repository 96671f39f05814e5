"""Reading a deployment's database directly, to see that what was deleted is gone from it."""

import contextlib
import sqlite3

import psycopg


def stored_bytes(longline):
    """Every value of every row, joined."""
    if longline.store == "postgres":
        connection = psycopg.connect(longline.config["database"]["url"])
        tables = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema"
    else:
        [file] = (longline.folder / "data").glob("*.db")
        connection = sqlite3.connect(f"file:{file}?mode=ro", uri=True)
        tables = "SELECT name FROM sqlite_master WHERE type = 'table'"
    with contextlib.closing(connection):
        names = [name for (name,) in connection.execute(tables).fetchall()]
        values = [value for name in names for row in connection.execute(f"SELECT * FROM {name}") for value in row]
    return b"\n".join(value if isinstance(value, bytes) else str(value).encode() for value in values)
