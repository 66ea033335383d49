-- Which tools does a model ask for that it was not given?
SELECT c.name AS tool, e.model, count(*) AS calls, max(e.id) AS example_id
FROM v_calls c JOIN v_exchanges e ON e.id = c.exchange_id
WHERE e.outcome = 'unknown_tool' AND c.valid = 0 AND e.probe IS NULL
GROUP BY c.name, e.model
ORDER BY calls DESC, tool, e.model
