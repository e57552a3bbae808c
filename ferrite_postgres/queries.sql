-- name: lock_schema
-- Held until the commit, so hosts that start together migrate one after another.
SELECT pg_advisory_xact_lock(hashtextextended('ferrite migration ' || $1::text, 0));

-- name: find_schema
SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1),
       EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'migrations');

-- name: create_migrations
CREATE TABLE IF NOT EXISTS ferrite.migrations (
    version int PRIMARY KEY,
    applied_at timestamptz NOT NULL DEFAULT now()
);

-- name: version
SELECT count(*) FROM ferrite.migrations;

-- name: count_migration
INSERT INTO ferrite.migrations (version) SELECT count(*) + 1 FROM ferrite.migrations;

-- name: identity
SELECT value FROM ferrite.counters WHERE name = 'identity';

-- name: claim
SELECT seq, fence, address, attempts, failures, lapses,
       message_id, type, meta, body, key, priority, expires_at
FROM ferrite.claim($1, $2, $3, $4, $5, $6, $7, $8);

-- name: floors
SELECT ferrite.floor(unnest($1::text[]), unnest($2::xid8[]));

-- name: renew
SELECT ferrite.renew($1, $2, $3);

-- name: advance
SELECT addresses, next_due FROM ferrite.advance($1);

-- name: announce
SELECT pg_notify($1, $2);
