-- Each takes the last seq in $1, a filter in $2 to $6 (NULL matches all), and the seq to start after in $7.

-- name: list
SELECT seq, message_id, type, destination, queue, key, meta, body, attempts,
       failed_at, error_type, error, traceback
FROM ferrite.deliveries
WHERE {matching}
ORDER BY seq LIMIT $8;

-- name: replay
-- One that holds its key goes first again. Any other joins the end of its key's line.
UPDATE ferrite.deliveries
SET state = CASE WHEN key IS NULL OR holds_key THEN 'ready' ELSE 'scheduled' END,
    due_at = $8, attempts = 0, failures = 0, lapses = 0, expires_at = NULL,
    failed_at = NULL, error_type = NULL, error = NULL, traceback = NULL
WHERE state = 'dead'
  AND seq IN (SELECT seq FROM ferrite.deliveries WHERE {matching} ORDER BY seq LIMIT 2000)
RETURNING seq;

-- name: discard
DELETE FROM ferrite.deliveries
WHERE state = 'dead'
  AND seq IN (SELECT seq FROM ferrite.deliveries WHERE {matching} ORDER BY seq LIMIT 2000)
RETURNING seq;

-- name: matching
state = 'dead' AND seq > $7::bigint AND seq <= $1::bigint
AND ($2::text IS NULL OR message_id = $2) AND ($3::text IS NULL OR type = $3)
AND ($4::text IS NULL OR destination = $4) AND ($5::text IS NULL OR queue = $5)
AND ($6::text IS NULL OR error_type = $6)
