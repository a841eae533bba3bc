"""`jobstream-postgres` against graphile-worker and River, each on a private PostgreSQL."""
