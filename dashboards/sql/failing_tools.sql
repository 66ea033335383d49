-- Which tools get the most unusable calls, with one of the problems.
SELECT name, count(*) AS calls, sum(1 - valid) AS unusable, max(problem) AS a_problem
FROM v_calls
GROUP BY name
HAVING sum(1 - valid) > 0
ORDER BY unusable DESC, name
