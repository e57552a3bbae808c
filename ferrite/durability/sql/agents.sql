-- name: acquire
INSERT INTO ferrite.leases AS leases (name, token, lease_until)
VALUES ($1, 1, ferrite.now() + $2::float8)
ON CONFLICT (name) DO UPDATE SET token = leases.token + 1, lease_until = excluded.lease_until
WHERE leases.lease_until <= ferrite.now()
RETURNING token;

-- name: extend
-- Extending by zero gives the lease up.
UPDATE ferrite.leases SET lease_until = ferrite.now() + $3::float8
WHERE name = $1 AND token = $2
RETURNING token;
