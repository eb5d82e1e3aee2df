-- hookbox's database, compiled into the binary. Times are Unix milliseconds.
--
-- Every index on random values costs about one page write an event, so there is one, key_index, filled in bulk.
-- The others grow at their end. Bodies sit apart from the rows that change, and the queue apart from the history.

-- One row of facts about the whole database.
CREATE TABLE inbox (
    revision      INTEGER NOT NULL, -- rises with each commit that adds an event or changes a delivery's status
    recount_below INTEGER NOT NULL, -- the revision of the last restore or new configuration, which outdates a count
    config_digest BLOB,             -- of the configuration that a server last ran on
    trusted_time  INTEGER,          -- the latest time that a running server has vouched for; retention goes by it
    tallied_seq   INTEGER,          -- the last event that `tallies` counts
    indexed_seq   INTEGER NOT NULL, -- the seq up to which every key is in key_index
    forgot_at     INTEGER           -- the last restore that may have lost keys
) STRICT;

-- Every source that a server has run with, so that one which has left the configuration keeps its retention.
CREATE TABLE sources (
    name         TEXT PRIMARY KEY,
    retention_ms INTEGER -- null is forever
) STRICT, WITHOUT ROWID;

-- The names that `was` has retired. A source's first is in its ids, and a destination's in its applied markers.
CREATE TABLE former_names (
    id         INTEGER PRIMARY KEY, -- the earliest name has the lowest
    role       TEXT NOT NULL,       -- source or destination
    name       TEXT NOT NULL,
    renamed_to TEXT NOT NULL,       -- its present name, however many came between
    UNIQUE (role, name)
) STRICT;

-- What arrived, byte for byte, less credentials in headers and the query. Stored only if it held something new.
CREATE TABLE requests (
    id      INTEGER PRIMARY KEY, -- the seq of its first event, whose others follow without a gap; negative for states
    method  TEXT NOT NULL,
    path    TEXT NOT NULL,
    subpath TEXT NOT NULL,
    query   TEXT NOT NULL,
    headers BLOB NOT NULL,       -- "name:value\n" for each, in order; like body, empty if it is in compressed_requests
    client  TEXT NOT NULL,       -- the sender's address; like scheme and host, empty for hookbox's own events
    scheme  TEXT NOT NULL,
    host    TEXT NOT NULL,
    body    BLOB NOT NULL        -- last, so that the other columns are read without it
) STRICT;

-- A request's headers, an empty line and its body, as one zstd frame. A short frame is cut into pieces, because
-- rows of half a page would leave a quarter of each page empty.
CREATE TABLE compressed_requests (
    id    INTEGER PRIMARY KEY, -- requests.id * 32 + the piece's number
    piece BLOB NOT NULL
) STRICT;

-- Every item seen within dedupe_window. A row outlives its event.
CREATE TABLE keys (
    seq         INTEGER PRIMARY KEY,
    id          BLOB NOT NULL,    -- digest of source, caller and key; no two rows have the same
    fingerprint INTEGER NOT NULL, -- of the item's bytes, to tell a repeat from a key used twice; -1 or -2 if fetched
    received_at INTEGER NOT NULL,
    is_erased   INTEGER           -- 1 once its event is erased: a repeat is then never stored as a variant
) STRICT;

-- Finds a key by its id. The latest keys are not in it yet: see store::keys.
CREATE TABLE key_index (
    id  BLOB PRIMARY KEY,
    seq INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- One-time tokens that a provider signs in place of the body. Each is good for the body that it first came with.
CREATE TABLE nonces (
    id          BLOB PRIMARY KEY, -- digest of source and token
    body_digest BLOB NOT NULL,
    received_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE INDEX nonces_by_age ON nonces (received_at);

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
    parent      INTEGER,             -- the event whose script emitted this one
    note        TEXT,                -- why its body could not be split
    plain_bytes INTEGER,             -- the size of its request's body once inflated; null if format 1 stored it
    revision    INTEGER,             -- inbox.revision at its arrival; null likewise
    dismissed   INTEGER,             -- set once an operator has discarded it as a duplicate
    refused_at  INTEGER,             -- when its request first came, if that was refused then and readmitted
    fetched     INTEGER,             -- 1 if backfill got it from the provider's API, else null
    occurred_at INTEGER,             -- when it happened by the provider's clock, if the preset can tell
    erased_at   INTEGER              -- set once its key, entity, body and answers are gone: see store::erasure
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

-- Summaries of full blocks, made in the background: see store::summaries. A block may lack either.
CREATE TABLE block_entities (
    number  INTEGER PRIMARY KEY,
    digests BLOB NOT NULL -- two bytes for each seq in turn, of a digest of its entity; zeros if it has none
) STRICT;

CREATE TABLE block_counts (
    number  INTEGER PRIMARY KEY,
    version INTEGER NOT NULL, -- rises whenever one of its settled events changes
    counts  BLOB              -- a zstd frame of JSON; null since such a change
) STRICT;

-- The deliveries that are pending. Each moves to `outcomes` when it is delivered, dead or discarded.
CREATE TABLE queue (
    seq         INTEGER NOT NULL,
    lane        TEXT NOT NULL,    -- its destination, and then "/" and its partner if it has one
    source      TEXT NOT NULL,
    entity      TEXT,             -- copied from the event, but only for a destination in ordered_destinations
    phase       TEXT NOT NULL,    -- live, early, retry, replay, behind or parked: see store::queue::Phase
    due_at      INTEGER NOT NULL, -- 0 unless the phase is retry
    queued_at   INTEGER NOT NULL, -- its arrival, last replay or restore
    attempts    INTEGER NOT NULL, -- since its arrival or last replay
    losses      INTEGER NOT NULL, -- how often since then it was on a connection that ended with no answer
    replay      INTEGER NOT NULL, -- how often it has been replayed
    revision    INTEGER NOT NULL, -- inbox.revision when it became pending
    cause       TEXT,             -- what went wrong when it was last tried
    occurred_at INTEGER,          -- with is_movable, its place in its entity's line, where that is sorted by time
    is_movable  INTEGER NOT NULL DEFAULT 1, -- 0 once no newcomer may overtake it: see store::queue::order
    PRIMARY KEY (seq, lane)
) STRICT, WITHOUT ROWID;

CREATE INDEX queue_by_due ON queue (lane, phase, due_at, seq);
CREATE INDEX queue_retries ON queue (lane, seq) WHERE phase = 'retry';
CREATE INDEX queue_parked ON queue (lane, source, seq) WHERE phase = 'parked';
CREATE INDEX queue_by_entity ON queue (lane, entity, is_movable, occurred_at, seq) WHERE entity IS NOT NULL;
CREATE INDEX queue_behind ON queue (lane, entity, occurred_at, seq) WHERE phase = 'behind' AND occurred_at IS NOT NULL;

-- The deliveries that are in flight. Each is marked here before it leaves, so after a crash its outcome is unknown.
CREATE TABLE marks (
    lane   TEXT PRIMARY KEY,
    seqs   TEXT NOT NULL, -- a JSON array, rewritten by each commit that starts or ends an attempt
    leases TEXT           -- a JSON array of those that consumers hold, which outlive the server
) STRICT, WITHOUT ROWID;

-- Deliveries of a huge batch that have yet to be put in the queue. One commit would keep other senders waiting.
CREATE TABLE fan_outs (
    id          INTEGER PRIMARY KEY,
    lane        TEXT NOT NULL,
    first_seq   INTEGER NOT NULL,
    seqs        TEXT NOT NULL -- a JSON array
) STRICT;

-- Events that a destination's `where` has yet to take or leave. It was too slow for an arrival, or failed there.
CREATE TABLE undecided (
    lane   TEXT NOT NULL,
    seq    INTEGER NOT NULL,
    reason TEXT NOT NULL DEFAULT '', -- with cause: why it is dead at once if it is taken, as after a restore
    cause  TEXT,
    PRIMARY KEY (lane, seq)
) STRICT, WITHOUT ROWID;

CREATE INDEX undecided_by_seq ON undecided (seq);

-- The destinations whose rows in the queue carry their entity. For others that index would be a page write wasted.
CREATE TABLE ordered_destinations (
    destination    TEXT PRIMARY KEY,
    sorting        TEXT NOT NULL, -- arrival, time or latest: see store::queue::order::Sorting
    unfilled_after INTEGER        -- while rows from before this sorting still lack it: the last seq that was filled in
) STRICT, WITHOUT ROWID;

CREATE TABLE pauses (
    destination TEXT PRIMARY KEY
) STRICT, WITHOUT ROWID;

-- The deliveries that have left the queue. A replay moves one back.
CREATE TABLE outcomes (
    seq           INTEGER NOT NULL,
    destination   TEXT NOT NULL,
    status        TEXT NOT NULL,    -- delivered, dead or discarded
    reason        TEXT NOT NULL,    -- rejected, unknown or exhausted if it is dead; expired or superseded if hookbox
                                    -- has discarded it; else empty
    attempts      INTEGER NOT NULL, -- as in the queue, like replay
    replay        INTEGER NOT NULL,
    revision      INTEGER NOT NULL, -- inbox.revision when it got this status
    partner       TEXT NOT NULL,    -- empty if it has none
    superseded_by INTEGER,          -- the event that went in its place
    lease         TEXT,             -- the lease that ran out and left it unknown, whose result may still come
    PRIMARY KEY (seq, destination),
    CHECK (status = 'discarded' OR (status = 'dead') = (reason <> ''))
) STRICT, WITHOUT ROWID;

CREATE INDEX outcomes_by_status ON outcomes (destination, status, reason, seq);
CREATE INDEX outcomes_dead_by_partner ON outcomes (partner, destination) WHERE status = 'dead';

CREATE VIEW deliveries AS
    SELECT seq, substr(lane, 1, instr(lane || '/', '/') - 1) AS destination,
           substr(lane, instr(lane || '/', '/') + 1) AS partner,
           'pending' AS status, '' AS reason, attempts, replay, revision, due_at, cause, NULL AS superseded_by
    FROM queue
    UNION ALL
    SELECT seq, destination, partner, status, reason, attempts, replay, revision, 0, NULL, superseded_by FROM outcomes;

-- The count of deliveries in each condition, so that status never scans a backlog.
CREATE TABLE totals (
    source      TEXT NOT NULL, -- empty for the sum of all sources; only what is pending is also counted by source
    destination TEXT NOT NULL,
    status      TEXT NOT NULL,
    reason      TEXT NOT NULL,
    count       INTEGER NOT NULL,
    PRIMARY KEY (source, destination, status, reason)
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
    answer      TEXT NOT NULL,    -- the start of the answer's body; empty if it is in long_answers
    long_answer INTEGER,          -- long_answers.id
    emitted     INTEGER,          -- how many of a script's rows became events
    PRIMARY KEY (seq, destination, replay, number)
) STRICT, WITHOUT ROWID;

-- Kept apart because a row of `attempts` that is over 1,000 bytes takes a page of its own.
CREATE TABLE long_answers (
    id     INTEGER PRIMARY KEY,
    is_cut INTEGER NOT NULL, -- whether the body went on past the 1 KiB that is kept
    text   BLOB NOT NULL     -- a zstd frame
) STRICT;

-- The latest value of each volatile slot.
CREATE TABLE states (
    id          INTEGER PRIMARY KEY,
    source      TEXT NOT NULL,
    caller      TEXT NOT NULL,
    slot        TEXT NOT NULL,
    version     INTEGER,          -- the provider's own time for the value, if it gives one
    type        TEXT NOT NULL,
    updated_at  INTEGER NOT NULL,
    fingerprint INTEGER NOT NULL, -- of the value, as in keys
    request     INTEGER NOT NULL, -- from here on, as in events
    ranges      BLOB NOT NULL,
    item_at     INTEGER NOT NULL,
    plain_bytes INTEGER NOT NULL,
    UNIQUE (source, caller, slot)
) STRICT;

CREATE INDEX states_by_age ON states (source, updated_at);
CREATE INDEX states_by_request ON states (request);

-- Slots that have changed since a destination was last sent them, in the order of the change.
CREATE TABLE unsent_states (
    id          INTEGER PRIMARY KEY,
    destination TEXT NOT NULL,
    state       INTEGER NOT NULL, -- states.id
    UNIQUE (state, destination)
) STRICT;

CREATE INDEX unsent_states_by_destination ON unsent_states (destination);

-- What happened at each source, by the minute, by the hour and in all. A crash can lose the last second,
-- but for its events: the next start counts those after inbox.tallied_seq.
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

-- What each source's requests have lately shown, so that a problem outlives a restart: see activity::Symptoms.
CREATE TABLE symptoms (
    source TEXT PRIMARY KEY,
    json   TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- Where backfill stands with each source.
CREATE TABLE sweeps (
    source            TEXT PRIMARY KEY,
    first_webhook_at  INTEGER, -- with its key: the source's first real webhook, before which nothing is fetched
    first_webhook_key TEXT,
    webhook_facts     TEXT,    -- what the provider's file keeps of the latest webhook, such as Stripe's api_version
    swept_until       INTEGER, -- the provider's time for the newest event of the last whole sweep
    failure           TEXT,    -- why the last sweep failed; null if it did not
    not_before        INTEGER  -- the end of a pause that the API has asked for
) STRICT, WITHOUT ROWID;

-- The events that a provider has agreed to send again. None is asked for twice.
CREATE TABLE redeliveries (
    id       BLOB PRIMARY KEY, -- as in keys
    asked_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE INDEX redeliveries_by_age ON redeliveries (asked_at);

-- Partners. A removed one keeps its row, so that its name is not given out again.
CREATE TABLE partners (
    name             TEXT PRIMARY KEY,
    url              TEXT,
    types            TEXT NOT NULL,    -- a glob a line; empty for every type
    secret           TEXT NOT NULL,    -- signs its callbacks
    old_secret       TEXT,             -- signs them too, until old_secret_until
    old_secret_until INTEGER,
    is_stopped       INTEGER NOT NULL, -- its URL has answered 410
    is_retired       INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE partner_tokens (
    digest  BLOB PRIMARY KEY, -- SHA-256 of the token
    partner TEXT NOT NULL,
    until   INTEGER           -- set once it has been rotated
) STRICT, WITHOUT ROWID;

CREATE INDEX partner_tokens_by_partner ON partner_tokens (partner);

-- What operators have done.
CREATE TABLE actions (
    id     INTEGER PRIMARY KEY,
    at     INTEGER NOT NULL,
    via    TEXT NOT NULL,   -- cli, panel or api
    action TEXT NOT NULL,   -- replay, discard, pause, resume, prune, erase, readmit or restore
    detail TEXT NOT NULL,   -- to what
    count  INTEGER NOT NULL -- deliveries or events changed so far
) STRICT;

-- Who may use the panel. Only digests are kept, so a copy of the database signs nobody in.
CREATE TABLE passes (
    digest     BLOB PRIMARY KEY, -- SHA-256 of a sign-in link's token, or of a session's cookie
    host       TEXT,             -- the name that a session signed in under; null for a link
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
