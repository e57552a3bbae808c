-- name: waiting
-- How much waits at the addresses in $1, counted up to $2. A line behind a dead letter is left
-- out, or one bad key would stop the listener.
SELECT (
    SELECT count(*) FROM (
        SELECT 1 FROM ferrite.deliveries
        WHERE state = 'ready' AND address = ANY($1::text[]) LIMIT $2
    ) AS ready
) + (
    SELECT count(*) FROM (
        SELECT 1 FROM ferrite.deliveries
        WHERE state = 'retrying' AND address = ANY($1::text[]) LIMIT $2
    ) AS retrying
) + (
    SELECT count(*) FROM (
        SELECT 1 FROM ferrite.deliveries
        WHERE state = 'limited' AND address = ANY($1::text[]) LIMIT $2
    ) AS limited
) + (
    SELECT count(*) FROM (
        SELECT 1 FROM ferrite.deliveries AS holder JOIN ferrite.deliveries AS line
            ON line.state = 'behind' AND line.queue = holder.queue AND line.key = holder.key
        WHERE holder.holds_key AND holder.state <> 'dead' AND holder.address = ANY($1::text[])
        LIMIT $2
    ) AS behind
);

-- name: revive
-- In the shared schema, a delivery dies only by being near too many crashes, and no application
-- would see it there. It has kept its key, so it goes first again.
UPDATE ferrite.deliveries SET state = 'ready', lapses = 0 WHERE state = 'dead' RETURNING 1;

-- name: prune_replies
-- Those whose caller has gone. The range is every address that begins with "reply:".
DELETE FROM ferrite.deliveries
WHERE state = 'ready' AND address >= 'reply:' AND address < 'reply;' AND due_at < $1
RETURNING 1;
