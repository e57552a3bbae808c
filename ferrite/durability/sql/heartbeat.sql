-- name: put
INSERT INTO ferrite.records (kind, id, version, status, body, updated_at, expires_at)
VALUES ($1, $2, 1, '', $3, $4, $5)
ON CONFLICT (kind, id) DO UPDATE
SET body = excluded.body, updated_at = excluded.updated_at, expires_at = excluded.expires_at;

-- name: put_first
INSERT INTO ferrite.records (kind, id, version, status, body, updated_at, expires_at)
VALUES ($1, $2, 1, '', $3, $4, $5)
ON CONFLICT (kind, id) DO NOTHING
RETURNING 1;

-- name: unexpired
SELECT id, body, updated_at FROM ferrite.records
WHERE kind = $1 AND id >= $2 AND expires_at > $3 ORDER BY id;
