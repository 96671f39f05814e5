-- The same tables as on PostgreSQL, whose migration describes the columns.

CREATE TABLE meta (database_id TEXT NOT NULL) STRICT;

CREATE TABLE heads (
    partition INTEGER PRIMARY KEY,
    position INTEGER NOT NULL
) STRICT;

CREATE TABLE journal (
    partition INTEGER,
    position INTEGER,
    entry BLOB NOT NULL,
    PRIMARY KEY (partition, position)
) STRICT;

CREATE TABLE conversations (
    id BLOB PRIMARY KEY,
    position INTEGER NOT NULL,
    last_seq INTEGER NOT NULL,
    active_at INTEGER NOT NULL,
    oldest_at INTEGER NOT NULL,
    class INTEGER NOT NULL,
    kind TEXT NOT NULL,
    record BLOB NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE members (
    conversation BLOB,
    position INTEGER NOT NULL,
    standing INTEGER NOT NULL,
    delivered INTEGER NOT NULL,
    read INTEGER NOT NULL,
    pinned INTEGER NOT NULL,
    left_at INTEGER NOT NULL,
    user_id TEXT,
    record BLOB NOT NULL,
    PRIMARY KEY (user_id, conversation)
) STRICT, WITHOUT ROWID;
CREATE INDEX rosters ON members (conversation, standing, user_id) WHERE standing >= 2;
CREATE INDEX groups_of_user ON members (user_id, conversation) WHERE standing + 0 = 2;

CREATE TABLE events (
    conversation BLOB,
    seq INTEGER,
    id BLOB NOT NULL UNIQUE,
    messages_before INTEGER NOT NULL,
    live INTEGER NOT NULL,
    sender TEXT NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (conversation, seq)
) STRICT;

CREATE TABLE recalls (
    conversation BLOB,
    width INTEGER,
    first_seq INTEGER,
    recalled INTEGER NOT NULL,
    PRIMARY KEY (conversation, width, first_seq)
) STRICT, WITHOUT ROWID;

CREATE TABLE mentions (
    conversation BLOB,
    seq INTEGER,
    user_id TEXT,
    sender TEXT NOT NULL,
    PRIMARY KEY (conversation, user_id, seq)
) STRICT, WITHOUT ROWID;
CREATE INDEX mentions_by_message ON mentions (conversation, seq);

CREATE TABLE reactions (
    conversation BLOB,
    seq INTEGER,
    user_id TEXT,
    emoji TEXT,
    PRIMARY KEY (conversation, seq, user_id, emoji)
) STRICT, WITHOUT ROWID;

CREATE TABLE users (
    id TEXT PRIMARY KEY,
    record BLOB NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE bans (
    network TEXT PRIMARY KEY,
    record BLOB NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE files (
    id BLOB PRIMARY KEY,
    expires_at INTEGER NOT NULL,
    owner TEXT NOT NULL,
    record BLOB NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX files_to_remove ON files (expires_at) WHERE expires_at > 0;
CREATE INDEX unsent_files ON files (owner) WHERE expires_at > 1;

CREATE TABLE file_parts (
    file BLOB,
    stop INTEGER,
    start INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    PRIMARY KEY (file, stop)
) STRICT, WITHOUT ROWID;

CREATE TABLE devices (
    id TEXT PRIMARY KEY,
    next_expiry INTEGER NOT NULL,
    record BLOB NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX commands_to_expire ON devices (next_expiry) WHERE next_expiry > 0;

CREATE TABLE exports (
    name TEXT PRIMARY KEY,
    holder INTEGER NOT NULL,
    held_until INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE export_cursors (
    name TEXT,
    partition INTEGER,
    position INTEGER NOT NULL,
    PRIMARY KEY (name, partition)
) STRICT, WITHOUT ROWID;

CREATE TABLE export_backlog (
    name TEXT,
    conversation BLOB,
    first_seq INTEGER NOT NULL,
    last_seq INTEGER NOT NULL,
    PRIMARY KEY (name, conversation)
) STRICT, WITHOUT ROWID;
