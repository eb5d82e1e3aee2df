-- refused.db: requests that failed verification. It is apart from the inbox, so that no backup or replica holds them.

CREATE TABLE requests (
    id      INTEGER PRIMARY KEY, -- when it arrived, in Unix microseconds, raised where two would be equal
    source  TEXT NOT NULL,
    sender  TEXT NOT NULL,       -- its address, or for IPv6 that address's /64
    cost    INTEGER NOT NULL,    -- the bytes that it takes in this file
    summary TEXT NOT NULL,       -- JSON: see store::refused::Summary
    head    BLOB NOT NULL,       -- JSON: the rest of what verifying it again needs
    body    BLOB NOT NULL
) STRICT;

CREATE INDEX requests_by_sender ON requests (source, sender);

-- What each sender holds, to choose who gives way when room runs out.
CREATE TABLE senders (
    source   TEXT NOT NULL,
    sender   TEXT NOT NULL,
    pool     TEXT NOT NULL,    -- whose `max` it counts against
    is_known INTEGER NOT NULL, -- it has lately sent an authentic request
    cost     INTEGER NOT NULL,
    PRIMARY KEY (source, sender)
) STRICT, WITHOUT ROWID;

CREATE INDEX senders_by_cost ON senders (pool, is_known, cost DESC);

CREATE TABLE sources (
    source     TEXT PRIMARY KEY,
    pool       TEXT NOT NULL,
    cost       INTEGER NOT NULL,
    kept       INTEGER NOT NULL,
    readmitted INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TRIGGER give_back AFTER DELETE ON requests BEGIN
    UPDATE sources SET cost = cost - old.cost, kept = kept - 1 WHERE source = old.source;
    UPDATE senders SET cost = cost - old.cost WHERE source = old.source AND sender = old.sender;
    DELETE FROM senders WHERE source = old.source AND sender = old.sender AND cost = 0;
END;
