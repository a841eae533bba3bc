-- The protocol's rules for a job, so that a producer hears of a mistake in its own transaction.

CREATE FUNCTION jobstream.refuse(message text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  RAISE invalid_parameter_value USING MESSAGE = message;
END $$;

-- It looks at the bytes of UTF-8, so that neither the database's encoding nor its locale matters.
CREATE FUNCTION jobstream.check_label(name text, label text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  hex text := encode(convert_to(label, 'UTF8'), 'hex');
  has_control CONSTANT text := '^(..)*([01].|7f|c2[89].)';
  is_blank CONSTANT text := '^(20|c2a0|e19a80|e2808[0-9a]|e280a[89f]|e2819f|e38080)*$';
BEGIN
  IF hex IS NULL OR length(hex) > 2 * 255 OR hex ~ has_control OR hex ~ is_blank THEN
    PERFORM jobstream.refuse(format('%s must be 1 to 255 bytes of UTF-8, not blank, without control characters, not %s',
                                    name, coalesce(to_json(left(label, 80))::text, 'NULL')));
  END IF;
END $$;

-- Most labels pass this, which is inlined and so costs far less than a call of check_label().
CREATE FUNCTION jobstream.is_plain_label(label text) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN coalesce(octet_length(label) <= 255 AND label COLLATE "C" ~ '^[!-~]+$', false);

-- Refuses what MessagePack or the sidecar cannot carry, and returns the size of the value's text.
CREATE FUNCTION jobstream.check_map(name text, map jsonb) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
  map_text text := map::text;
  size_bytes integer := length(convert_to(map_text, 'UTF8'));
  number numeric;
BEGIN
  IF jsonb_typeof(map) IS DISTINCT FROM 'object' THEN
    PERFORM jobstream.refuse(format('%s must be a JSON object, not %s', name, coalesce(jsonb_typeof(map), 'NULL')));
  END IF;
  IF size_bytes > 2 * 125 AND map @? 'strict $.**{125} ? (@.type() == "object" || @.type() == "array")' THEN
    PERFORM jobstream.refuse(format('%s must be nested 125 deep at most', name));
  END IF;
  IF map_text COLLATE "C" ~ '[0-9]{19}' THEN
    -- jsonb_path_query() takes time in the square of its rows.
    FOR number IN SELECT jsonb_array_elements(
      jsonb_path_query_array(map, 'strict $.** ? (@ < -9223372036854775808 || @ > 18446744073709551615)')
    )::numeric LOOP
      IF scale(number) = 0 THEN
        PERFORM jobstream.refuse(format('in %s, the integer %s does not fit in 64 bits; write it as a string',
                                        name, left(number::text, 80)));
      ELSIF abs(number) > 1.7976931348623158e308 THEN
        PERFORM jobstream.refuse(format('in %s, a number is too big for a double', name));
      END IF;
    END LOOP;
  END IF;
  RETURN size_bytes;
END $$;

CREATE FUNCTION jobstream.packed_string_bytes(string text) RETURNS integer LANGUAGE sql STABLE
RETURN (SELECT bytes + CASE WHEN bytes < 32 THEN 1 WHEN bytes < 256 THEN 2 WHEN bytes < 65536 THEN 3 ELSE 5 END
        FROM length(convert_to(string, 'UTF8')) AS bytes);

CREATE FUNCTION jobstream.packed_header_bytes(items bigint) RETURNS integer LANGUAGE sql IMMUTABLE
RETURN CASE WHEN items < 16 THEN 1 WHEN items < 65536 THEN 3 ELSE 5 END;

CREATE FUNCTION jobstream.packed_number_bytes(number numeric) RETURNS integer LANGUAGE sql IMMUTABLE
RETURN CASE
  WHEN scale(number) > 0 THEN 9
  WHEN number BETWEEN -32 AND 127 THEN 1
  WHEN number BETWEEN -128 AND 255 THEN 2
  WHEN number BETWEEN -32768 AND 65535 THEN 3
  WHEN number BETWEEN -2147483648 AND 4294967295 THEN 5
  ELSE 9
END;

-- The size of a value as MessagePack, which is what the sidecar limits.
CREATE FUNCTION jobstream.packed_bytes(value jsonb) RETURNS bigint LANGUAGE sql STABLE SET jit = off
RETURN (
  WITH RECURSIVE nodes (node) AS (
    SELECT value
    UNION ALL
    SELECT child FROM nodes, LATERAL (
      SELECT jsonb_array_elements(node) WHERE jsonb_typeof(node) = 'array'
      UNION ALL
      SELECT (jsonb_each(node)).value WHERE jsonb_typeof(node) = 'object'
    ) AS children (child)
  )
  SELECT sum(CASE jsonb_typeof(node)
    WHEN 'string' THEN jobstream.packed_string_bytes(node #>> '{}')
    WHEN 'number' THEN jobstream.packed_number_bytes(node::numeric)
    WHEN 'array' THEN jobstream.packed_header_bytes(jsonb_array_length(node))
    WHEN 'object' THEN (SELECT jobstream.packed_header_bytes(count(*)) + coalesce(sum(jobstream.packed_string_bytes(name)), 0)
                        FROM jsonb_object_keys(node) AS name)
    ELSE 1
  END)
  FROM nodes
);

CREATE FUNCTION jobstream.check_size(variables jsonb, headers jsonb, labels text, max_job_bytes integer)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  -- The most that an offer's field names and numbers can take.
  fields_bytes CONSTANT integer := 136;
  job_bytes bigint := jobstream.packed_bytes(variables) + jobstream.packed_bytes(headers)
                      + length(convert_to(labels, 'UTF8')) + fields_bytes;
BEGIN
  IF job_bytes > max_job_bytes THEN
    RAISE program_limit_exceeded USING
      MESSAGE = format('the job is too large: it has %s bytes as MessagePack, and max_job_bytes is %s', job_bytes, max_job_bytes),
      HINT = 'Raise the sidecars'' --max-job-bytes, and then jobstream.settings.max_job_bytes.';
  END IF;
END $$;
