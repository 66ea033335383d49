-- What goes wrong behind an HTTP 200? Each flag, by model.
SELECT f.flag, e.stack, e.model, count(*) AS exchanges, max(f.detail) AS a_detail
FROM v_flags f JOIN v_exchanges e ON e.id = f.exchange_id
WHERE e.status = 200 AND e.probe IS NULL
GROUP BY f.flag, e.stack, e.model
ORDER BY exchanges DESC, f.flag, e.stack, e.model
