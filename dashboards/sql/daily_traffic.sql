-- How does each day compare? Volume, faults, tokens and the mean wait for the first byte.
SELECT substr(CAST(started_at AS text), 1, 10) AS day, model,
       count(*) AS exchanges,
       count(blame) AS faults,
       sum(prompt_tokens) AS prompt_tokens,
       sum(completion_tokens) AS completion_tokens,
       round(avg(first_byte_ms)) AS first_byte_ms
FROM v_exchanges
WHERE protocol IS NOT NULL AND probe IS NULL AND replay_of IS NULL
GROUP BY substr(CAST(started_at AS text), 1, 10), model
ORDER BY day, model NULLS LAST
