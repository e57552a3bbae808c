-- name: read
SELECT id, version, status, body, updated_at FROM ferrite.records WHERE kind = $1 AND id = $2;

-- name: page
SELECT id, version, status, body, updated_at FROM ferrite.records
WHERE kind = $1 AND id > $2 AND ($3::text IS NULL OR status = $3)
ORDER BY id LIMIT $4;
