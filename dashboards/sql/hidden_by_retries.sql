-- Which failures do the harness's retries hide, and how much time do they cost?
SELECT e.model, e.outcome, e.status, count(*) AS retried, sum(e.duration_ms) / 1000 AS seconds
FROM v_turns t JOIN v_exchanges e ON e.id = t.exchange_id
WHERE t.is_turn = 0
GROUP BY e.model, e.outcome, e.status
ORDER BY retried DESC, e.model, e.outcome, e.status
