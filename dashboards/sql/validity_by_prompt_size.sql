-- Do calls get worse as the context fills? Call validity for each thousand prompt tokens.
SELECT e.model, e.prompt_tokens / 1000 * 1000 AS from_tokens,
       count(*) AS turns,
       avg(1.0 * t.hit_call_validity) AS call_validity
FROM v_turns t JOIN v_exchanges e ON e.id = t.exchange_id
WHERE t.in_call_validity = 1 AND e.prompt_tokens IS NOT NULL
GROUP BY e.model, e.prompt_tokens / 1000 * 1000
ORDER BY e.model, from_tokens
