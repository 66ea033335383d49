-- Did an upgrade change anything? Each model under each version of its stack, in the order that they came.
-- For an interval: toolglass compare stack_version=OLD stack_version=NEW
SELECT stack, model, channel, stack_version,
       min(started_at) AS first_seen,
       count(DISTINCT episode_id) AS episodes,
       1.0 * sum(hit_delivered) / nullif(sum(in_delivered), 0) AS delivered,
       1.0 * sum(hit_call_validity) / nullif(sum(in_call_validity), 0) AS call_validity
FROM v_turns
GROUP BY stack, model, channel, stack_version
ORDER BY stack NULLS LAST, model NULLS LAST, channel, first_seen
