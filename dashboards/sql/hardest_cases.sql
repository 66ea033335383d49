-- Which cases does every model get wrong? Their gold is worth a second look.
SELECT s.suite, s.case_id, count(DISTINCT e.model) AS models, max(s.failed_stage) AS a_failed_stage
FROM v_scores s JOIN v_exchanges e ON e.id = s.exchange_id
WHERE s.correct IS NOT NULL
GROUP BY s.suite, s.case_id
HAVING sum(s.correct) = 0
ORDER BY models DESC, s.suite, s.case_id
