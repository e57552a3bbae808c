-- name: causes
SELECT error_type, type, destination, queue, count(*), max(seq)
FROM ferrite.deliveries WHERE state = 'dead'
GROUP BY error_type, type, destination, queue;
