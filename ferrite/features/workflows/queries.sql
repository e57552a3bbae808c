-- name: runs
SELECT id, version, status, body, updated_at FROM ferrite.records
WHERE kind = 'run' AND id = ANY($1::text[]);

-- name: log
SELECT body FROM ferrite.entries
WHERE kind = 'run' AND id = $1 AND name >= $2 AND name < $3
ORDER BY name;

-- name: under
-- The records of one topic, whose ids all begin with it.
SELECT id, version, status, body, updated_at FROM ferrite.records
WHERE kind = $1 AND id >= $2 AND id < $3
ORDER BY id;

-- name: delivery
SELECT fence, state FROM ferrite.deliveries WHERE seq = $1;

-- name: delayed
SELECT seq FROM ferrite.deliveries
WHERE state = 'scheduled' AND message_id = $1 AND type = $2 AND due_at > $3;

-- name: hasten
UPDATE ferrite.deliveries SET due_at = $3
WHERE state = 'scheduled' AND message_id = $1 AND type = $2 AND due_at > $3
RETURNING seq;

-- name: mark
UPDATE ferrite.deliveries SET meta = $2 WHERE seq = $1;
