-- A line is one limit of one handler for one key. Its row says who has its slots, and changes only
-- by compare-and-swap. The deliveries that wait for a slot are in the state 'limited'.

-- name: read
SELECT version, state FROM ferrite.lines WHERE line = $1;

-- name: create
INSERT INTO ferrite.lines (line, version, state, check_at, address) VALUES ($1, $2, $3, $4, $5)
ON CONFLICT DO NOTHING
RETURNING 1;

-- name: swap
UPDATE ferrite.lines SET version = $2, state = $3, check_at = $4, address = $5
WHERE line = $1 AND version = $6
RETURNING 1;

-- name: remove
DELETE FROM ferrite.lines WHERE line = $1 AND version = $2 RETURNING 1;

-- name: soonest
-- A line whose address was retired is any host's, since the handler's other types may wait in it.
SELECT line, address, check_at FROM ferrite.lines AS own
WHERE address = ANY($1::text[])
   OR NOT EXISTS (SELECT 1 FROM ferrite.subscriptions AS s WHERE s.address = own.address)
ORDER BY check_at LIMIT 100;

-- name: holders
SELECT seq, state, line FROM ferrite.deliveries WHERE seq = ANY($1::bigint[]);

-- name: waiting
SELECT seq, priority, expires_at FROM ferrite.deliveries
WHERE state = 'limited' AND line = $1 ORDER BY priority DESC, seq LIMIT $2;

-- name: join
-- Gives the claim back, with its attempt and any crash that was counted in advance.
UPDATE ferrite.deliveries
SET state = 'limited', line = $1, lease_until = NULL, fence = fence + 1, attempts = attempts - 1,
    lapses = CASE WHEN lapses > 2 THEN lapses - 1 ELSE lapses END
WHERE seq = $2 AND fence = $3;

-- name: call_up
-- The joined texts keep a planner from reading the whole line to find these few.
UPDATE ferrite.deliveries SET state = 'ready', line = NULL
WHERE seq = ANY($2::bigint[]) AND line || state = $1::text || 'limited'
RETURNING address;
