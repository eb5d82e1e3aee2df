-- Moves what format 1 stored into the tables of schema.sql. Those that it replaces have been renamed to old_*.

UPDATE inbox SET trusted_time = (SELECT latest FROM blocks ORDER BY number DESC LIMIT 1),
                 indexed_seq = (SELECT ifnull(max(seq), 0) FROM keys);

INSERT INTO outcomes (seq, destination, status, reason, attempts, replay, revision, partner)
SELECT seq, destination, status, reason, attempts, replay, 0, ''
FROM old_deliveries NOT INDEXED WHERE status <> 'pending';

-- What was held or orphaned is set aside again when it comes due, and entities are filled in where they are needed.
INSERT INTO queue (seq, lane, source, phase, due_at, queued_at, attempts, losses, replay, revision)
SELECT seq, destination, source, CASE WHEN phase = 'retry' THEN phase WHEN replay = 0 THEN 'live' ELSE 'replay' END,
       due_at, queued_at, attempts, 0, replay, 0
FROM old_deliveries NOT INDEXED WHERE status = 'pending';

INSERT INTO marks (lane, seqs)
SELECT destination, json_group_array(seq) FROM old_deliveries NOT INDEXED WHERE phase = 'sending' GROUP BY destination;

INSERT INTO totals (source, destination, status, reason, count)
SELECT '', destination, status, reason, sum(count) FROM old_totals GROUP BY destination, status, reason
UNION ALL
SELECT source, destination, status, reason, count FROM old_totals WHERE status = 'pending' AND count > 0;

INSERT INTO requests (id, method, path, subpath, query, headers, client, scheme, host, body)
SELECT -id, method, path, subpath, query, headers, client, scheme, host, body FROM old_states;

INSERT INTO states (id, source, caller, slot, version, type, updated_at, fingerprint, request, ranges, item_at, plain_bytes)
SELECT id, source, caller, slot, version, type, updated_at, 0, -id, x'', item_at, length(body) FROM old_states;

DROP TABLE old_deliveries;
DROP TABLE old_totals;
DROP TABLE old_states;
