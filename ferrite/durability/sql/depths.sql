-- Each count reads one index and next to no rows, so it stays quick over millions of deliveries.

-- name: ready
SELECT head.queue, counted.address, counted.n, head.due_at
FROM (
    SELECT address, count(*) AS n, min(seq) AS seq
    FROM ferrite.deliveries WHERE state = 'ready' GROUP BY address
) AS counted JOIN ferrite.deliveries AS head ON head.seq = counted.seq;

-- name: behind
SELECT queue, count(*), min(due_at) FROM ferrite.deliveries WHERE state = 'behind' GROUP BY queue;

-- name: limited
SELECT head.queue, CAST(sum(counted.n) AS bigint), min(head.due_at)
FROM (
    SELECT count(*) AS n, min(seq) AS seq FROM ferrite.deliveries WHERE state = 'limited' GROUP BY line
) AS counted JOIN ferrite.deliveries AS head ON head.seq = counted.seq
GROUP BY head.queue;

-- name: timers
-- The index of timers has no queue, so this reads rows, and stops at the soonest $2.
SELECT queue, state, due_at <= $1::float8, count(*), min(due_at) FROM (
    SELECT queue, state, due_at FROM ferrite.deliveries
    WHERE state IN ('scheduled', 'retrying', 'parked') ORDER BY due_at LIMIT $2
) AS soonest
GROUP BY 1, 2, 3;
