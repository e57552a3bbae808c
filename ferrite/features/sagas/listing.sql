-- name: page
SELECT kind, id, status, version, updated_at, body FROM ferrite.records
WHERE (kind, id) > ($1::text, $2::text) AND kind <= $3 AND ($4::text IS NULL OR status = $4)
ORDER BY kind, id LIMIT $5;
