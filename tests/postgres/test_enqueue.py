"""`jobstream.enqueue` and the view, as a producer sees them."""

import datetime
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from support.lab import until
from support.postgres_site import enqueue


def test_a_job_goes_from_one_statement_to_its_result(site):
    worker = site.worker(site.pod(), "square")
    key = site.value("""SELECT jobstream.enqueue('square', '{"n": 7}')""")
    job = worker.take()
    assert (job["key"], job["variables"], job["headers"], job["tenant"]) == (key, {"n": 7}, {}, "<default>")
    running = site.job(key)
    assert (running.state, running.attempts, running.result, running.finished_at) == ("pending", 0, None, None)
    assert (running.priority, running.max_attempts, running.concurrency_key) == (0, 20, None)

    worker.complete(job, variables={"square": 49})
    done = site.wait_for(key, state="completed")
    assert (done.job_type, done.attempts, done.result, done.error) == ("square", 1, {"square": 49}, None)
    assert done.variables == {"n": 7} and running.created_at == done.created_at <= done.run_at < done.finished_at


def test_each_named_argument_reaches_the_worker_and_the_view(site):
    arguments = {
        "variables": {"n": 1},
        "tenant": "acme",
        "headers": {"traceparent": "00-1"},
        "priority": -(2**31),
        "concurrency_key": "account 7",
        "concurrency_limit": 2**31 - 1,
        "run_at": datetime.datetime(2001, 2, 3, 4, 5, 6, 7, datetime.UTC),
        "max_attempts": 3,
        "idempotency_key": "order 9",
    }
    key = site.enqueue(**arguments)
    site.wait_for(key, state="pending", **arguments)
    worker = site.worker(site.pod(), tenants=["acme"])
    (job,) = worker.finish(1)
    for name in ("variables", "tenant", "headers", "priority", "concurrency_key"):
        assert job[name] == arguments[name]
    site.wait_for(key, state="completed", **arguments)


def test_a_job_is_part_of_its_transaction(site):
    pod = site.pod()
    worker = site.worker(pod)
    kept, undone = site.transaction(), site.transaction()
    kept_key, undone_key = enqueue(kept), enqueue(undone)
    site.pass_a_job_through(pod)
    assert worker.arrived() == [] and site.job(kept_key) is None
    undone.rollback()
    kept.commit()
    assert worker.finish(1)[0]["key"] == kept_key
    site.wait_for(kept_key, state="completed")
    assert worker.arrived() == [] and site.job(undone_key) is None


def test_an_idempotency_key_gives_the_same_job_before_and_after_its_end(site):
    key = site.enqueue(variables={"n": 1}, idempotency_key="k")
    assert site.enqueue(variables={"n": 2}, idempotency_key="k") == key
    others = [site.enqueue("u", idempotency_key="k"), site.enqueue(tenant="acme", idempotency_key="k")]
    assert len({key, *others, site.enqueue("u"), site.enqueue("u")}) == 5
    assert site.worker(site.pod()).finish(1)[0]["variables"] == {"n": 1}
    site.wait_for(key, state="completed")
    assert site.enqueue(idempotency_key="k") == key and site.job(key).state == "completed"


@pytest.mark.parametrize("end", ["commit", "rollback"])
def test_an_idempotency_key_waits_for_the_transaction_that_has_it(site, end):
    first = site.transaction()
    first_key = enqueue(first, idempotency_key="k")
    with ThreadPoolExecutor() as pool, site.database.connect(autocommit=True) as second:
        waiting = pool.submit(enqueue, second, idempotency_key="k")
        try:
            until(site.blocked_sessions)
        finally:
            getattr(first, end)()
        second_key = waiting.result()
    assert (first_key == second_key) == (end == "commit")
    assert site.rows("SELECT id FROM jobstream.jobs") == [(second_key,)]


def test_producers_that_race_with_each_other_and_the_worker_make_one_job_a_key(site):
    site.web_worker([site.pod().sidecar]).open_all()

    def produce(_):
        """Repeats each key until its job has finished, and so while the row moves."""
        keys = set()
        with site.database.connect(autocommit=True) as connection:
            for n in range(30):
                state = "pending"
                while state == "pending":
                    keys.add(key := enqueue(connection, idempotency_key=str(n)))
                    (state,) = connection.execute("SELECT state FROM jobstream.jobs WHERE id = %s", [key]).fetchone()
        return keys

    with ThreadPoolExecutor() as pool:
        first, *others = pool.map(produce, range(3))
    assert len(first) == site.value("SELECT count(*) FROM jobstream.jobs") == 30 and others == [first, first]


def test_a_producer_needs_only_grants_and_gets_no_more(site):
    role = f"producer_of_{site.database.name}"
    site.rows(f"CREATE ROLE {role}; GRANT USAGE ON SCHEMA jobstream TO {role}")
    producer = site.transaction()
    producer.autocommit = True
    producer.execute(f"SET ROLE {role}; SET search_path = ''")

    def assert_refused(*statements):
        for statement in statements:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                producer.execute(statement)

    cancel, retry = "SELECT jobstream.cancel(1)", "SELECT jobstream.retry(1)"
    assert_refused("SELECT jobstream.enqueue('t')", "SELECT * FROM jobstream.jobs", cancel, retry)
    site.rows(f"GRANT EXECUTE ON FUNCTION jobstream.enqueue TO {role}; GRANT SELECT ON jobstream.jobs TO {role}")
    key = enqueue(producer, idempotency_key="k", concurrency_key="c")
    assert producer.execute("SELECT id, state FROM jobstream.jobs").fetchall() == [(key, "pending")]
    assert_refused(cancel, retry, "DELETE FROM jobstream.pending_jobs", "SELECT * FROM jobstream.partitions")
    site.rows(f"GRANT EXECUTE ON FUNCTION jobstream.cancel, jobstream.retry TO {role}")
    assert producer.execute("SELECT jobstream.cancel(%s), jobstream.retry(%s)", [key, key]).fetchone() == (True, False)


def test_every_function_with_its_owners_rights_has_a_fixed_search_path(site):
    functions = site.rows(
        """SELECT proname, proconfig, has_function_privilege('public', oid, 'EXECUTE') FROM pg_proc
           WHERE pronamespace = 'jobstream'::regnamespace AND prosecdef"""
    )
    assert {"enqueue", "cancel", "retry"} <= {name for name, _, _ in functions}
    for name, settings, is_public in functions:
        assert any(each.startswith("search_path=") for each in settings or []) and not is_public, name
