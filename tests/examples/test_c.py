from support.squares import assert_it_squares


def test_square_broker_gets_its_square_from_square_worker(lab, example):
    sidecar = lab.sidecar()
    example("square_worker.c", sidecar.endpoint)
    broker = example("square_broker.c", sidecar.endpoint)
    assert (broker.wait(), bytes.fromhex(broker.stdout())) == (0, b"\x81\xa6square\x31")
    assert_it_squares(lab, sidecar)
