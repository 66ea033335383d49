-- Which tool fails most? Its unusable calls, with one of the problems.
SELECT name, count(*) AS calls, sum(1 - valid) AS unusable, max(problem) AS a_problem
FROM v_calls c JOIN v_exchanges e ON e.id = c.exchange_id
WHERE e.probe IS NULL
GROUP BY name
HAVING sum(1 - valid) > 0
ORDER BY unusable DESC, name
