-- name: read
SELECT id, version, status, body, updated_at FROM ferrite.records WHERE kind = $1 AND id = $2;

-- name: page
SELECT id, version, status, body, updated_at FROM ferrite.records
WHERE kind = $1 AND id > $2 AND ($3::text IS NULL OR status = $3)
ORDER BY id LIMIT $4;

-- name: entries
SELECT position, name, body, created_at FROM ferrite.entries
WHERE kind = $1 AND id = $2 AND position > $3::bigint
ORDER BY position LIMIT $4;
