"""What a pool's workers record arrives, however they start and however they end."""

import multiprocessing

import pytest

PROGRAM = """
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor
    from hushwave_client.reporter.delivery import courier

    courier.LINGER_SECONDS = 600  # Nothing may arrive by the luck of a slow run.
    STATES = {{"durable": {{}}, "memory": {{"state": hushwave_client.MEMORY}}}}
    reporters = {{("module", name): make(**options) for name, options in STATES.items()}}

    def start():
        for name, options in STATES.items():
            # A token of its own, so that no other reporter delivers for it.
            token = f"worker-{{os.getpid()}}"
            reporters["initializer", name] = make(token=token, device=token, **options)

    def simulate(task):
        for (place, name), reporter in reporters.items():
            device = f"{{place}}-{{name}}-{{task}}"
            reporter.record_many([0.4] * 9, index=range(9), device=device)
            reporter.record(0.4, index=9, device=device)

    if __name__ == "__main__":
        context = multiprocessing.get_context({method!r})
        with {pool} as pool:
            list(pool.map(simulate, range(4)))
"""
POOLS = {
    "executor": "ProcessPoolExecutor(2, context, initializer=start)",
    "pool": "context.Pool(2, initializer=start)",
}


@pytest.mark.parametrize("pool", POOLS)
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_every_reporter_of_every_worker_delivers(run_program, mock, method, pool):
    run_program(PROGRAM.format(method=method, pool=POOLS[pool]))
    kinds = [device.rpartition("-")[0] for device, _ in mock.accepted()]
    assert {kind: kinds.count(kind) for kind in kinds} == {
        f"{place}-{state}": 40
        for place in ("module", "initializer")
        for state in ("durable", "memory")
    }


def test_a_worker_that_closes_its_reporter_does_not_wait_at_each_call(run_program, mock):
    run_program("""
        import multiprocessing
        hushwave_client.reporter.delivery.courier.LINGER_SECONDS = 600

        def simulate():
            with make() as reporter:
                for index in range(50):
                    reporter.record(0.4, index=index)

        if __name__ == "__main__":
            with multiprocessing.Pool(1) as pool:
                pool.apply(simulate)
    """)
    assert [post.batch.reports for post in mock.posts] == [50]


def test_a_thread_that_outlives_its_workers_task_still_delivers(run_program, mock):
    run_program("""
        import multiprocessing, threading

        def work():
            reporter = make(state=hushwave_client.MEMORY)
            reporter.record(0.4, index=0)
            late = lambda: (threading.main_thread().join(), reporter.record(0.4, index=1))
            threading.Thread(target=late).start()

        if __name__ == "__main__":
            multiprocessing.Process(target=work).start()
    """)
    assert len(mock.accepted()) == 2
