-- Whose fault is it? The blame for each model and stack, with every attempt counted.
SELECT e.stack, e.model,
       count(*) AS attempts,
       count(*) FILTER (WHERE e.blame = 'stack') AS by_stack,
       count(*) FILTER (WHERE e.blame = 'model') AS by_model,
       count(*) FILTER (WHERE e.blame = 'harness') AS by_harness,
       count(*) FILTER (WHERE e.blame = 'undetermined') AS undetermined
FROM v_turns t JOIN v_exchanges e ON e.id = t.exchange_id
GROUP BY e.stack, e.model
ORDER BY attempts DESC, e.stack, e.model
