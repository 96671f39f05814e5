-- Each `record` and `body` is Protobuf (im-chat/src/records.rs). The other columns are what queries filter on.
-- Rows that change often leave room in their page, and no index covers a column that changes often,
-- so that their updates touch no index.

CREATE TABLE meta (database_id text NOT NULL);

CREATE TABLE heads (
    partition bigint PRIMARY KEY,
    position bigint NOT NULL
) WITH (fillfactor = 10);

CREATE TABLE journal (
    partition bigint,
    position bigint,
    entry bytea NOT NULL,
    PRIMARY KEY (partition, position)
);
-- Entries are mostly hashes, and live for minutes: compressing them only costs time.
ALTER TABLE journal ALTER entry SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160);

CREATE TABLE conversations (
    id uuid PRIMARY KEY,
    position bigint NOT NULL,
    last_seq bigint NOT NULL,
    active_at bigint NOT NULL,
    oldest_at bigint NOT NULL,
    class bigint NOT NULL,
    kind text COLLATE "C" NOT NULL,
    record bytea NOT NULL
) WITH (fillfactor = 60);

CREATE TABLE members (
    conversation uuid,
    position bigint NOT NULL,
    standing bigint NOT NULL,
    delivered bigint NOT NULL,
    read bigint NOT NULL,
    pinned bigint NOT NULL,
    left_at bigint NOT NULL,
    user_id text COLLATE "C",
    record bytea NOT NULL,
    PRIMARY KEY (user_id, conversation)
) WITH (fillfactor = 60);
CREATE INDEX rosters ON members (conversation, standing, user_id) WHERE standing >= 2;
-- Queries by user say `standing + 0` too, which keeps the planner from walking all of `rosters` instead.
CREATE INDEX groups_of_user ON members (user_id, conversation) WHERE standing + 0 = 2;

CREATE TABLE events (
    conversation uuid,
    seq bigint,
    id uuid NOT NULL UNIQUE,
    messages_before bigint NOT NULL,
    -- 1 for a message that has not been recalled.
    live bigint NOT NULL,
    sender text COLLATE "C" NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (conversation, seq)
);
-- Bodies above 2 KB are compressed, and the default method is a third of the cost of storing them.
DO $$ BEGIN
    ALTER TABLE events ALTER body SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN NULL;
END $$;

-- How many messages are recalled in each stretch of 1, 64 and 4,096 events. So a recall writes three
-- rows, and counting those before a seq reads few, however many there are.
CREATE TABLE recalls (
    conversation uuid,
    width bigint,
    first_seq bigint,
    recalled bigint NOT NULL,
    PRIMARY KEY (conversation, width, first_seq)
);

CREATE TABLE mentions (
    conversation uuid,
    seq bigint,
    -- Empty for everyone.
    user_id text COLLATE "C",
    sender text COLLATE "C" NOT NULL,
    PRIMARY KEY (conversation, user_id, seq)
);
CREATE INDEX mentions_by_message ON mentions (conversation, seq);

CREATE TABLE reactions (
    conversation uuid,
    seq bigint,
    user_id text COLLATE "C",
    emoji text COLLATE "C",
    PRIMARY KEY (conversation, seq, user_id, emoji)
);

CREATE TABLE users (
    id text COLLATE "C" PRIMARY KEY,
    record bytea NOT NULL
) WITH (fillfactor = 80);

CREATE TABLE bans (
    network text COLLATE "C" PRIMARY KEY,
    record bytea NOT NULL
);

CREATE TABLE files (
    id uuid PRIMARY KEY,
    -- When it is to be removed; 0 for never.
    expires_at bigint NOT NULL,
    owner text COLLATE "C" NOT NULL,
    record bytea NOT NULL
);
CREATE INDEX files_to_remove ON files (expires_at) WHERE expires_at > 0;
CREATE INDEX unsent_files ON files (owner) WHERE expires_at > 1;

CREATE TABLE file_parts (
    file uuid,
    stop bigint,
    start bigint NOT NULL,
    attempt bigint NOT NULL,
    PRIMARY KEY (file, stop)
);

CREATE TABLE devices (
    id text COLLATE "C" PRIMARY KEY,
    -- When the first of its open commands expires; 0 if there is none.
    next_expiry bigint NOT NULL,
    record bytea NOT NULL
);
CREATE INDEX commands_to_expire ON devices (next_expiry) WHERE next_expiry > 0;

-- A webhook endpoint or JetStream: which instance serves it, how far it has read the journal, and
-- what it has read there and not yet delivered.
CREATE TABLE exports (
    name text COLLATE "C" PRIMARY KEY,
    holder bigint NOT NULL,
    held_until bigint NOT NULL
);

CREATE TABLE export_cursors (
    name text COLLATE "C",
    partition bigint,
    position bigint NOT NULL,
    PRIMARY KEY (name, partition)
);

CREATE TABLE export_backlog (
    name text COLLATE "C",
    conversation uuid,
    first_seq bigint NOT NULL,
    last_seq bigint NOT NULL,
    PRIMARY KEY (name, conversation)
);
