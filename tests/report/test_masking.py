import pytest

UUID = "6d92078a-8246-4ba4-ae5b-76104861e7dc"


@pytest.mark.parametrize("field", ["click_id", "campaign_id"])
@pytest.mark.parametrize(
    ("sender", "spelling"),
    [
        ({"device_id": UUID}, UUID.upper().replace("-", "")),
        ({"device_id": "ab12"}, "AB_12"),
        ({"ip": "203.0.113.77"}, "203-0-113-77"),
        ({"ip": "203.0.113.77"}, "cb00714d"),
        ({"ip": "2001:db8::7334"}, "2001-0DB8-0000-0000-0000-0000-0000-7334"),
        ({}, "198_51_100_7"),
    ],
)
def test_a_publishers_page_masks_a_sender_that_an_id_spells(gather, render, field, sender, spelling):
    click = {"verdict": "invalid", "publisher_id": "p", "device_id": "phone", **sender}
    page = render(gather([{**click, field: f"spring.{spelling}.sale"}], publisher="p"))
    assert "spring.***.sale" in page


def test_other_ids_stay_whole(gather, render):
    ids = {"click_id": UUID, "campaign_id": "sale-2027-01-02-10"}
    page = render(gather([{"verdict": "invalid", "publisher_id": "p", "device_id": "phone", **ids}], "p"))
    assert all(text in page for text in ids.values())
