-- name: read
SELECT id FROM ferrite.records WHERE kind = 'pause';

-- name: pause
INSERT INTO ferrite.records (kind, id, version, status, body, updated_at)
VALUES ('pause', $1, 1, 'paused', '', $2)
ON CONFLICT DO NOTHING;

-- name: resume
DELETE FROM ferrite.records WHERE kind = 'pause' AND id = $1 RETURNING id;

-- name: outdate_subscriptions
-- A host starts what it sends without a claim. This makes its next send read the pauses first.
UPDATE ferrite.counters SET value = value + 1 WHERE name = 'subscriptions';

-- name: addresses
SELECT address FROM ferrite.subscriptions WHERE queue = ANY($1::text[]);
