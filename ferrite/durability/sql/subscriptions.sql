-- name: read
-- One statement, so that the version is the one that these rows were read at.
SELECT counters.value, s.address, s.type, s.destination, s.queue, s.identity, s.former, s.seen_at
FROM ferrite.counters AS counters LEFT JOIN ferrite.subscriptions AS s ON true
WHERE counters.name = 'subscriptions'
ORDER BY s.former, s.recorded_at DESC, s.address;

-- name: record
-- A name stays former once any host has called it so, since old replicas go on declaring it.
INSERT INTO ferrite.subscriptions AS s
    (address, type, destination, queue, identity, former, recorded_at, seen_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $7)
ON CONFLICT (address) DO UPDATE
SET destination = excluded.destination, queue = excluded.queue, identity = excluded.identity,
    former = s.former OR excluded.former, seen_at = excluded.seen_at;

-- name: touch
UPDATE ferrite.subscriptions SET seen_at = $2 WHERE address = ANY($1::text[]) AND seen_at < $2;

-- name: remember
-- Deliveries have addresses of many kinds, and only this tells which were once subscriptions.
INSERT INTO ferrite.records (kind, id, version, status, body, updated_at)
VALUES ('retired subscription', $1, 1, '', '', $2) ON CONFLICT DO NOTHING;

-- name: stragglers
-- The retired addresses that have work. What is due later, or behind a key, is found once it is
-- ready. With min(), each address costs one probe of an index, however large the backlog.
SELECT id FROM ferrite.records AS retired
WHERE kind = 'retired subscription'
  AND id = (SELECT min(address) FROM ferrite.deliveries WHERE state = 'ready' AND address >= retired.id)
  AND NOT EXISTS (SELECT 1 FROM ferrite.subscriptions WHERE address = retired.id);

-- name: remove
DELETE FROM ferrite.subscriptions WHERE address = $1 AND seen_at <= $2 RETURNING address;

-- name: bury
-- A running attempt is left to finish. Raising the fence shuts out one whose lease has lapsed.
UPDATE ferrite.deliveries
SET state = 'dead', holds_key = false, lease_until = NULL, fence = fence + 1,
    failed_at = coalesce(failed_at, $2), traceback = coalesce(traceback, ''),
    error_type = coalesce(error_type, 'SubscriptionRetired'),
    error = coalesce(error, 'Its subscription was retired while it waited.')
WHERE seq IN (
    SELECT seq FROM ferrite.deliveries AS own
    WHERE address = $1 AND (state <> 'dead' OR holds_key)
      AND NOT EXISTS (SELECT 1 FROM ferrite.subscriptions WHERE address = $1)
      AND (lease_until IS NULL OR (lease_until < ferrite.now() AND NOT EXISTS (
          SELECT 1 FROM ferrite.renewals AS r
          WHERE r.seq = own.seq AND r.fence = own.fence AND r.lease_until >= ferrite.now()
      )))
    LIMIT 5000
)
RETURNING seq, message_id, type;
