-- name: list
SELECT seq, message_id, type, destination, due_at, meta, body
FROM ferrite.deliveries
WHERE state IN ('scheduled', 'retrying', 'parked') AND state = 'scheduled'
  AND due_at > $1 AND (due_at, seq) > ($2::float8, $3::bigint)
ORDER BY due_at, seq LIMIT $4;

-- name: hold
-- Due in thousands of years, so that it cannot start once the inbox has forgotten it.
UPDATE ferrite.deliveries SET due_at = 1e11
WHERE state = 'scheduled' AND message_id = $1 AND due_at > $2
RETURNING seq, type, address;

-- name: forget
DELETE FROM ferrite.inbox WHERE receipt = $1;

-- name: delete
DELETE FROM ferrite.deliveries WHERE seq = ANY($1::bigint[]);
