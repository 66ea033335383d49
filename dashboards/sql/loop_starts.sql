-- Where do loops start? The tool and turn at which each looping episode was first flagged.
SELECT c.name AS tool, e.turn, count(*) AS episodes, max(e.id) AS example_id
FROM (
    SELECT e.episode_id, min(e.turn) AS turn
    FROM v_exchanges e JOIN v_flags f ON f.exchange_id = e.id
    WHERE f.flag = 'repeated_call'
    GROUP BY e.episode_id
) AS loops
JOIN v_exchanges e ON e.episode_id = loops.episode_id AND e.turn = loops.turn
JOIN v_calls c ON c.exchange_id = e.id AND c.position = 0
GROUP BY c.name, e.turn
ORDER BY episodes DESC, tool, e.turn
