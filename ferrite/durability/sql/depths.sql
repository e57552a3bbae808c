-- Each count reads one index and next to no rows, so it stays quick over millions of deliveries.

-- name: ready
SELECT head.queue, counted.address, counted.n, head.due_at
FROM (
    SELECT address, count(*) AS n, min(seq) AS seq
    FROM ferrite.deliveries WHERE state = 'ready' GROUP BY address
) AS counted JOIN ferrite.deliveries AS head ON head.seq = counted.seq;

-- name: behind
-- In the line of a key or of a limit.
SELECT queue, count(*), min(due_at) FROM (
    SELECT queue, due_at FROM ferrite.deliveries WHERE state = 'behind'
    UNION ALL
    SELECT queue, due_at FROM ferrite.deliveries WHERE state = 'limited'
) AS in_line
GROUP BY queue;

-- name: timers
-- The index of timers has no queue, so this reads rows, and stops at the soonest $2.
SELECT queue, state, due_at <= $1::float8, count(*), min(due_at) FROM (
    SELECT queue, state, due_at FROM ferrite.deliveries
    WHERE state IN ('scheduled', 'retrying', 'parked') ORDER BY due_at LIMIT $2
) AS soonest
GROUP BY 1, 2, 3;
