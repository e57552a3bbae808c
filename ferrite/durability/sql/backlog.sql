-- name: pending
-- A sample of what wait_until_settled waits for. $2 is whether backoffs pass by themselves.
-- $3 lists the addresses whose work is parked.
-- A delivery behind a key needs no mention: the key's holder is here, or parked, or just freed.
SELECT type, destination, 'ready' FROM (
    SELECT type, destination FROM ferrite.deliveries
    WHERE state = 'ready' AND NOT address = ANY($3::text[]) LIMIT 100
) AS ready
UNION ALL
SELECT type, destination, 'due' FROM (
    SELECT type, destination FROM ferrite.deliveries
    WHERE state IN ('scheduled', 'retrying', 'parked')
      -- A keyed delivery is due from when the database wrote it, which this host may see as later.
      AND due_at <= (SELECT CASE WHEN $2::boolean AND ferrite.now() > $1::float8 THEN ferrite.now() ELSE $1 END)
    LIMIT 100
) AS due
UNION ALL
SELECT type, destination, 'to be retried' FROM (
    SELECT type, destination FROM ferrite.deliveries
    WHERE state = 'retrying' AND due_at > $1 AND $2::boolean AND NOT address = ANY($3::text[])
    LIMIT 100
) AS retrying
UNION ALL
SELECT type, destination, 'limited' FROM (
    SELECT type, destination FROM ferrite.deliveries
    WHERE state = 'limited' AND $2::boolean AND NOT address = ANY($3::text[]) LIMIT 100
) AS limited
UNION ALL
SELECT 'the next of a key', queue, 'due' FROM (SELECT queue FROM ferrite.freed_keys LIMIT 1) AS freed;

-- name: backlog
SELECT count(*), min(due_at) FROM (
    SELECT due_at FROM ferrite.deliveries WHERE state = 'ready'
    UNION ALL
    SELECT due_at FROM ferrite.deliveries WHERE state = 'behind'
    UNION ALL
    SELECT due_at FROM ferrite.deliveries WHERE state = 'limited'
    UNION ALL
    SELECT due_at FROM ferrite.deliveries
    WHERE state IN ('scheduled', 'retrying', 'parked') AND due_at <= $1
) AS due;

-- name: prune_renewals
DELETE FROM ferrite.renewals WHERE lease_until < ferrite.now();

-- name: prune_inbox
DELETE FROM ferrite.inbox
WHERE receipt IN (SELECT receipt FROM ferrite.inbox WHERE received_at < $1 LIMIT 2000)
RETURNING 1;

-- name: prune_records
-- The second test of expires_at spares a record that was saved again meanwhile.
DELETE FROM ferrite.records
WHERE expires_at <= $1
  AND (kind, id) IN (SELECT kind, id FROM ferrite.records WHERE expires_at <= $1 LIMIT 200)
RETURNING 1;
