-- hookbox's database, compiled into the binary. Times are Unix milliseconds.
--
-- Every index on random values costs about one page write an event, so an arrival touches one: keys.id.
-- The others grow at their end. Bodies sit apart from the rows that change.

-- What arrived, byte for byte, less credentials in headers and the query. Stored only if it held something new.
CREATE TABLE requests (
    id      INTEGER PRIMARY KEY, -- the seq of its first event; its other events follow without a gap
    method  TEXT NOT NULL,
    path    TEXT NOT NULL,
    subpath TEXT NOT NULL,
    query   TEXT NOT NULL,
    headers BLOB NOT NULL,       -- "name:value\n" for each, in order
    client  TEXT NOT NULL,       -- the sender's address; like scheme and host, empty for hookbox's own events
    scheme  TEXT NOT NULL,
    host    TEXT NOT NULL,
    body    BLOB NOT NULL        -- last, so that the other columns are read without it
) STRICT;

-- Every item seen within dedupe_window. A row outlives its event.
CREATE TABLE keys (
    seq         INTEGER PRIMARY KEY,
    id          BLOB NOT NULL UNIQUE, -- digest of source, caller and key: this constraint decides what is new
    fingerprint INTEGER NOT NULL,     -- of the item's bytes, to tell a repeat from a key used twice
    received_at INTEGER NOT NULL
) STRICT;

CREATE TABLE events (
    seq         INTEGER PRIMARY KEY, -- arrival number; see blocks.last_seq
    id          BLOB NOT NULL,
    source      TEXT NOT NULL,
    caller      TEXT,                -- the name of the token that sent it
    key         TEXT NOT NULL,
    type        TEXT NOT NULL,       -- empty if it has none
    entity      TEXT,
    received_at INTEGER NOT NULL,
    request     INTEGER NOT NULL,    -- requests.id
    ranges      BLOB NOT NULL,       -- pieces of the inflated body that make the envelope narrowed to this item,
                                     -- as little-endian 32-bit starts and ends; empty for the whole body
    item_at     INTEGER NOT NULL,    -- where the item starts in that envelope
    status      TEXT CHECK (status = 'unrouted' OR status = 'duplicate'), -- null once it has deliveries
    variant_of  INTEGER,             -- the event whose key this one reuses for different bytes
    parent      INTEGER,             -- the event whose SQLite script emitted this one
    note        TEXT                 -- why its body could not be split
) STRICT;

CREATE INDEX events_by_source ON events (source);
CREATE INDEX events_by_type ON events (source, type);
CREATE INDEX events_by_status ON events (status, source) WHERE status IS NOT NULL;
CREATE INDEX events_by_caller ON events (caller) WHERE caller IS NOT NULL;
CREATE INDEX events_by_original ON events (variant_of) WHERE variant_of IS NOT NULL;
CREATE INDEX events_by_parent ON events (parent) WHERE parent IS NOT NULL;

-- When each run of 4,096 seqs arrived. It turns a span of time into a span of seqs, even if the clock has jumped.
CREATE TABLE blocks (
    number   INTEGER PRIMARY KEY, -- seq / 4096
    last_seq INTEGER NOT NULL,    -- the last block is never pruned, so no seq is used twice
    earliest INTEGER NOT NULL,
    latest   INTEGER NOT NULL
) STRICT;

-- One event on its way to one destination. This table is the queue.
CREATE TABLE deliveries (
    seq         INTEGER NOT NULL,
    destination TEXT NOT NULL,
    source      TEXT NOT NULL,    -- copied from the event, like entity, for the indexes and totals
    entity      TEXT,
    status      TEXT NOT NULL,    -- pending, delivered, dead or discarded
    reason      TEXT NOT NULL,    -- rejected, unknown or exhausted if it is dead, else empty
    phase       TEXT,             -- its place in the queue; null once it has left
                                  --   live     new, and due
                                  --   replay   replayed, and due once no live delivery is
                                  --   retry    due at due_at
                                  --   sending  marked before it leaves: after a crash, its outcome is unknown
                                  --   held     behind another delivery of its entity
                                  --   orphan   its source has left the configuration
    due_at      INTEGER NOT NULL, -- 0 unless the phase is retry
    queued_at   INTEGER NOT NULL, -- its arrival or last replay
    attempts    INTEGER NOT NULL, -- since queued_at
    replay      INTEGER NOT NULL, -- how often it has been replayed
    PRIMARY KEY (seq, destination),
    CHECK ((status = 'dead') = (reason <> '')),
    CHECK ((status = 'pending') = (phase IS NOT NULL) OR phase = 'sending') -- it can be discarded in flight
) STRICT, WITHOUT ROWID;

CREATE INDEX deliveries_queue ON deliveries (destination, phase, due_at, seq) WHERE phase IS NOT NULL;
CREATE INDEX deliveries_by_status ON deliveries (destination, status, reason, seq);
CREATE INDEX deliveries_by_entity ON deliveries (destination, entity, seq)
    WHERE entity IS NOT NULL AND status = 'pending';

-- The count of deliveries in each condition, so that status never scans a backlog.
CREATE TABLE totals (
    destination TEXT NOT NULL,
    source      TEXT NOT NULL,
    status      TEXT NOT NULL,
    reason      TEXT NOT NULL,
    count       INTEGER NOT NULL,
    PRIMARY KEY (destination, source, status, reason)
) STRICT, WITHOUT ROWID;

CREATE TABLE attempts (
    seq         INTEGER NOT NULL,
    destination TEXT NOT NULL,
    replay      INTEGER NOT NULL,
    number      INTEGER NOT NULL, -- from 1, anew on each replay
    started_at  INTEGER NOT NULL,
    duration_ms INTEGER NOT NULL,
    status      INTEGER,          -- the HTTP status, if there was one
    error       TEXT,
    answer      TEXT NOT NULL,    -- the first 1 KiB
    PRIMARY KEY (seq, destination, replay, number)
) STRICT, WITHOUT ROWID;

CREATE TABLE pauses (
    destination TEXT PRIMARY KEY
) STRICT, WITHOUT ROWID;

-- The latest value of each volatile slot, with enough of its request to forward it.
CREATE TABLE states (
    id         INTEGER PRIMARY KEY,
    source     TEXT NOT NULL,
    caller     TEXT NOT NULL,
    slot       TEXT NOT NULL,
    version    INTEGER,          -- the provider's own time for the value, if it gives one
    type       TEXT NOT NULL,
    updated_at INTEGER NOT NULL,
    item_at    INTEGER NOT NULL,
    method     TEXT NOT NULL,    -- from here on, as in requests
    path       TEXT NOT NULL,
    subpath    TEXT NOT NULL,
    query      TEXT NOT NULL,
    headers    BLOB NOT NULL,
    client     TEXT NOT NULL,
    scheme     TEXT NOT NULL,
    host       TEXT NOT NULL,
    body       BLOB NOT NULL,    -- inflated and narrowed
    UNIQUE (source, caller, slot)
) STRICT;

CREATE INDEX states_by_age ON states (source, updated_at);

-- Slots that have changed since a destination was last sent them, in the order of the change.
CREATE TABLE unsent_states (
    id          INTEGER PRIMARY KEY,
    destination TEXT NOT NULL,
    state       INTEGER NOT NULL, -- states.id
    UNIQUE (state, destination)
) STRICT;

CREATE INDEX unsent_states_by_destination ON unsent_states (destination);

-- What happened at each source, by the minute, by the hour and in all. A crash can lose the last second.
CREATE TABLE tallies (
    span_seconds INTEGER NOT NULL, -- 60, 3600, or 0 for all time
    starts_at    INTEGER NOT NULL,
    source       TEXT NOT NULL,
    accepted     INTEGER NOT NULL,
    duplicate    INTEGER NOT NULL,
    refused      INTEGER NOT NULL,
    failed       INTEGER NOT NULL,
    unsplit      INTEGER NOT NULL,
    last_seen_at INTEGER,
    PRIMARY KEY (span_seconds, starts_at, source)
) STRICT, WITHOUT ROWID;

-- What operators have done.
CREATE TABLE actions (
    id     INTEGER PRIMARY KEY,
    at     INTEGER NOT NULL,
    via    TEXT NOT NULL,   -- cli, panel or api
    action TEXT NOT NULL,   -- replay, discard, pause, resume, prune or restore
    detail TEXT NOT NULL,   -- to what
    count  INTEGER NOT NULL -- deliveries or events changed so far
) STRICT;

-- Who may use the panel. Only digests are kept, so a copy of the database signs nobody in.
CREATE TABLE passes (
    digest     BLOB PRIMARY KEY, -- SHA-256 of a sign-in link's token, or of a session's cookie
    host       TEXT,             -- the name that a session signed in under; null for a link
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
