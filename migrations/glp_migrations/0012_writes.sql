-- The daemon's own read of an old or new value has the class of the write that it serves, and is no write.
DROP VIEW writes;
CREATE VIEW writes AS
SELECT seq, local_time, principal_id, principal_name, client, tool, status, reason, arguments
FROM local_activity
WHERE kind = 'request' AND record_class = 'gxp_data' AND coalesce(rule, '') NOT GLOB 'old_values:*';

DROP VIEW per_person_per_day;
CREATE VIEW per_person_per_day AS
SELECT date(local_time) AS day,
       principal_id,
       max(principal_name) AS principal_name,
       count(*) AS calls,
       sum(kind = 'request' AND record_class = 'gxp_data' AND coalesce(rule, '') NOT GLOB 'old_values:*') AS writes,
       sum(status = 'denied') AS refused,
       sum(status = 'failed') AS failed,
       sum(status = 'unknown') AS unknown
FROM local_activity
WHERE kind NOT IN ('event', 'imported')
GROUP BY day, principal_id;
