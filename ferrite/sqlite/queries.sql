-- SQLite has one writer at a time, so nothing here needs a lock of its own.

-- name: has_migrations
SELECT count(*) FROM sqlite_master WHERE name = $1 COLLATE NOCASE;

-- name: create_migrations
CREATE TABLE IF NOT EXISTS ferrite.migrations (
    version INTEGER PRIMARY KEY,
    applied_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);

-- name: version
SELECT count(*) FROM ferrite.migrations;

-- name: count_migration
INSERT INTO ferrite.migrations (version) SELECT count(*) + 1 FROM ferrite.migrations;

-- name: identity
SELECT value FROM ferrite.counters WHERE name = 'identity';

-- name: take_write_lock
-- After a plain BEGIN, a read followed by a write fails at once if another writer came between.
UPDATE ferrite.counters SET value = value WHERE false;

-- name: is_stale
SELECT value > $1 FROM ferrite.counters WHERE name = 'subscriptions';

-- name: remember
INSERT INTO ferrite.inbox VALUES ($1, $2) ON CONFLICT DO NOTHING;

-- name: add
INSERT INTO ferrite.deliveries (
    message_id, type, meta, body, key, priority, expires_at, address, destination, queue,
    due_at, state, fence, attempts, lease_until
) VALUES (
    $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, max(coalesce($11, 0), $14),
    CASE WHEN $11 IS NULL AND $5 IS NULL THEN 'ready' ELSE 'scheduled' END,
    $13, $13, CASE WHEN $13 THEN ferrite.now() + $15 END
);

-- name: complete
DELETE FROM ferrite.deliveries WHERE seq = $1 AND fence = $2;

-- name: hold
UPDATE ferrite.deliveries
SET lapses = (lapses + ($3 = 'accuse')) * ($3 <> 'acquit'),
    expires_at = CASE WHEN $3 <> 'acquit' THEN expires_at END
WHERE seq = $1 AND fence = $2;

-- name: wake
UPDATE ferrite.deliveries SET state = 'ready', due_at = min(due_at, $2)
WHERE seq = $1 AND state IN ('parked', 'retrying');

-- name: settle
UPDATE ferrite.deliveries SET
    state = CASE
        WHEN $3 IN ('dead', 'dead_free') THEN 'dead'
        WHEN $4 IS NULL THEN 'ready'
        WHEN $3 = 'park' THEN 'parked'
        ELSE 'retrying' END,
    due_at = coalesce($4, due_at), lease_until = NULL, fence = fence + 1, lapses = 0,
    holds_key = holds_key AND $3 <> 'dead_free',
    attempts = attempts - ($6 IS NULL), failures = failures + ($6 IS NOT NULL),
    failed_at = CASE WHEN $6 IS NULL THEN failed_at ELSE $8 END,
    error_type = coalesce($5, error_type), error = coalesce($6, error),
    traceback = coalesce($7, traceback)
WHERE seq = $1 AND fence = $2;

-- name: create_record
INSERT INTO ferrite.records VALUES ($1, $2, $3 + 1, $4, $5, $7, $6) ON CONFLICT DO NOTHING;

-- name: update_record
UPDATE ferrite.records
SET version = version + 1, status = $4, body = $5, expires_at = $6, updated_at = $7
WHERE kind = $1 AND id = $2 AND version = $3;

-- name: append
INSERT INTO ferrite.entries
SELECT $1, $2, coalesce(max(position), 0) + 1, $3, $4, $5
FROM ferrite.entries WHERE kind = $1 AND id = $2
ON CONFLICT DO NOTHING;

-- name: claimable
SELECT -priority, seq FROM ferrite.deliveries AS own
WHERE state = 'ready' AND address = $1
  AND (lease_until IS NULL OR (lease_until < ferrite.now() AND NOT seq = ANY($3) AND NOT EXISTS (
      SELECT 1 FROM ferrite.renewals AS r
      WHERE r.seq = own.seq AND r.fence = own.fence AND r.lease_until >= ferrite.now()
  )))
ORDER BY priority DESC, seq LIMIT $2;

-- name: lease
UPDATE ferrite.deliveries
SET fence = fence + 1, attempts = attempts + 1, lease_until = ferrite.now() + $2,
    lapses = lapses + (lease_until IS NOT NULL AND lapses < 2)
WHERE seq = ANY($1)
RETURNING seq, fence, address, attempts, failures, lapses,
          message_id, type, meta, body, key, priority, expires_at;

-- name: renew
REPLACE INTO ferrite.renewals VALUES ($1, $2, ferrite.now() + $3);

-- name: next_due
SELECT (SELECT min(due_at) FROM ferrite.deliveries WHERE state IN ('scheduled', 'retrying', 'parked')),
       EXISTS (SELECT 1 FROM ferrite.freed_keys);

-- name: move_due
UPDATE ferrite.deliveries
SET state = CASE WHEN key IS NULL OR holds_key THEN 'ready' ELSE 'behind' END
WHERE seq IN (
    SELECT seq FROM ferrite.deliveries
    WHERE state IN ('scheduled', 'retrying', 'parked') AND due_at <= $1
    ORDER BY due_at, seq LIMIT 1000
)
RETURNING state, address, queue, key;

-- name: take_freed
DELETE FROM ferrite.freed_keys RETURNING queue, key;

-- name: pass_key
UPDATE ferrite.deliveries SET state = 'ready', holds_key = true
WHERE seq = (
    SELECT seq FROM ferrite.deliveries WHERE state = 'behind' AND queue = $1 AND key = $2
    ORDER BY due_at, seq LIMIT 1
) AND NOT EXISTS (SELECT 1 FROM ferrite.deliveries WHERE holds_key AND queue = $1 AND key = $2)
RETURNING address;
