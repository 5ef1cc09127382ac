from tests.webhook import webhook


def test_a_costly_incident_is_told_once_though_a_restart_replays_it(pipeline, clicks):
    run = pipeline()
    with webhook() as receiver:
        run.values |= {"notify.urls": receiver.url, "notify.min_cost": 5}
        for part in (clicks[:9000], clicks[9000:12_000]):
            run.send(part)
            run.run()
    costly = {each["incident_id"] for _, each in run.output().of_type["incident"] if each["cost"] >= 5}
    told = [sent["message"].rpartition("Incident ")[2] for sent in receiver.received]
    assert costly and sorted(told) == sorted(costly)
