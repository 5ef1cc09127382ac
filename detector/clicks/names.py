"""The names that fields usually go by."""

import re
import unicodedata
from functools import lru_cache

# Per field, ranks of names, best first. A record takes a field from the best rank that has a value.
# Names of one rank are equally likely, so a record in which they differ is not guessed at.
USUAL_NAMES = {
    "timestamp": (
        "timestamp",
        "click_time click_timestamp click_ts clicked_at click_datetime click_time_ms",
        "event_time event_timestamp event_ts event_datetime occurred_at timestamp_ms timestamp_us",
        "ts time datetime ts_ms time_ms unix_time epoch epoch_ms time_iso8601 time_local",
        "created_at",
        "click_date",
    ),
    "ip": (
        "ip",
        "ip_address ip_addr client_ip client_ip_address user_ip visitor_ip click_ip device_ip",
        "remote_addr remote_address remote_ip source_ip src_ip",
        "ipv4",
        "ipv6",
        "ip_hash hashed_ip",
    ),
    "device_id": (
        "device_id",
        "advertising_id device_ifa ifa maid",
        "idfa",
        "gaid aaid gps_adid",
        "cookie_id visitor_id anonymous_id",
        "user_id",
        "uid",
    ),
    "click_id": ("click_id", "click_uuid", "event_id"),
    "user_agent": ("user_agent", "ua http_user_agent user_agent_string client_user_agent"),
    "publisher_id": (
        "publisher_id",
        "pub_id pub",
        "publisher",
        "affiliate_id aff_id",
        "site_id",
        "publisher_name",
        "affiliate",
        "site",
    ),
    "campaign_id": ("campaign_id", "camp_id cmp_id", "campaign", "campaign_name"),
    "country": ("country", "country_code", "geo_country", "country_name"),
    "referrer": ("referrer referer", "http_referrer http_referer referrer_url referer_url page_referrer"),
    "impression_time": (
        "impression_time",
        "impression_timestamp impression_ts impression_at impression_time_ms imp_time imp_ts",
        "shown_at served_at",
    ),
    "cost": ("cost", "click_cost", "cpc cost_per_click click_price", "cost_usd cost_eur cost_gbp", "spend"),
}

# Names that sometimes hold a field and often something else: `device` may be a model, `id` a customer.
DOUBTFUL_NAMES = {
    "timestamp": "date clicked created when received_at logged_at",
    "ip": "address addr host client x_forwarded_for",
    "device_id": "device user cookie visitor client_id session_id fingerprint",
    "click_id": "id uuid request_id transaction_id message_id gclid",
    "user_agent": "agent browser",
    "publisher_id": "channel source source_id media_source partner partner_id domain placement_id zone_id",
    "campaign_id": "app app_id offer_id ad_id cid utm_campaign advertiser_id line_item_id",
    "country": "geo",
    "referrer": "ref",
    "impression_time": "view_time viewed_at",
    "cost": "price bid amount payout revenue",
}


@lru_cache(maxsize=4096)
def normalised(name: str) -> str:
    """A name without its letter case, spacing and punctuation.

    >>> normalised("IP Address"), normalised("context.userAgent"), normalised("Click Time (UTC)")
    ('ipaddress', 'contextuseragent', 'clicktime')
    """
    return re.sub(r"[\W_]+|(?<=[\W_])utc\W*$", "", unicodedata.normalize("NFKC", name).casefold()) or name
