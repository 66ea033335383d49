-- What is each model's fidelity? As the report computes it: the mean over episodes, and the pooled value.
SELECT model,
       count(*) AS episodes,
       avg(1.0 * hits / n) AS mean,
       1.0 * sum(hits) / sum(n) AS pooled
FROM (
    SELECT model, sum(hit_fidelity) AS hits, sum(in_fidelity) AS n
    FROM v_turns
    GROUP BY model, episode_id
) AS per_episode
WHERE n > 0
GROUP BY model
ORDER BY model
