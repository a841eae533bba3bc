from support.lab import BUILD


def test_a_seed_replays_exactly(lab):
    runs = [lab.spawn(BUILD / "simulate", seed, "--trace") for seed in (8, 8, 9)]
    assert [run.wait() for run in runs] == [0, 0, 0]
    first, again, other = (run.stdout() for run in runs)
    assert first == again != other and "FAULT" in first
