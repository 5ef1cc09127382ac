from detector.messages.incidents import IncidentMessage
from detector.results import incident_store
from tests.judged import HOUR_US, MINUTE_US, START_US


def incident(number, clicks, status="closed"):
    return IncidentMessage(1, f"id{number}", f"device:{number}", status, "a", "b", clicks, 0.0, {}, "", {})


def test_small_incidents_are_forgotten_but_counted_and_an_open_one_can_still_grow():
    store = incident_store.IncidentStore()
    store.upsert([incident("slow", 1, "opened")])
    for number in range(5000):
        store.upsert([incident(number, number + 2)])
    store.upsert([incident("slow", 9000)])
    assert [each.clicks for each in store.largest(3)] == [9000, 5001, 5000]
    assert len(store) == 5001


def test_a_publishers_incidents_count_its_own_flags_and_end_at_a_long_pause(gather):
    times = [START_US + minute * MINUTE_US for minute in range(20)] + [START_US + 2 * HOUR_US]
    flag = {"verdict": "suspicious", "device_id": "bot", "cost": 0.5}
    clicks = [{**flag, "timestamp": time, "publisher_id": name} for time in times for name in ("p", "other")]
    store = gather([*clicks, {**flag, "publisher_id": "p", "verdict": "unbillable"}], publisher="p").incidents
    first, second = store.largest(5)
    assert [(each.clicks, each.cost) for each in (first, second)] == [(20, 10.0), (1, 0.5)]
    assert [len(store.samples(each)) for each in (first, second)] == [5, 1]
