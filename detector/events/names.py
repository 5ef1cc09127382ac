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
    "placement_id": (
        "placement_id",
        "sub_publisher_id",
        "sub_publisher",
        "sub_pub_id",
        "sub_affiliate_id",
        "sub_site_id",
        "zone_id",
        "ad_unit_id",
        "site_placement",
        "app_placement",
        "placement",
        "placement_name",
        "sub_site",
        "ad_unit",
        "source_app_id",
        "app_bundle",
    ),
    "conversion_time": (),  # a column from the future is read only when asked for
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
    "placement_id": "zone sub_id aff_sub",
    "conversion_time": "conversion_time converted_at install_time",
}

# The currency of a cost is no field of its own: it says how to read the cost.
CURRENCY_NAMES = ("cost_currency", "cpc_currency", "currency", "currency_code")

# A record with one of the first ranks' times may hold its click's time too, under a name of the last ranks.
CONVERSION_TIME_NAMES = (
    "conversion_time conversion_timestamp conversion_ts converted_at conversion_datetime conversion_time_ms",
    "install_time install_timestamp install_ts installed_at",
    "purchase_time purchased_at order_time postback_time",
    "attributed_time",
)
CONVERSION_NAMES = {
    "click_id": ("click_id", "click_uuid", "gclid google_click_id", "msclkid", "ttclid", "fbclid"),
    "timestamp": (
        *CONVERSION_TIME_NAMES,
        *(rank for rank in USUAL_NAMES["timestamp"] if "click" not in rank),
        "conversion_date",
    ),
    "value": (
        "value",
        "conversion_value",
        "revenue",
        "event_revenue",
        "revenue_usd",
        "order_value",
        "sale_amount",
        "amount",
    ),
    "currency": (
        "conversion_currency",
        "revenue_currency",
        "event_revenue_currency",
        "currency",
        "currency_code",
    ),
}
DOUBTFUL_CONVERSION_NAMES = {
    "click_id": "transaction_id sub_id cid click event_id id",
    "timestamp": DOUBTFUL_NAMES["timestamp"].replace("clicked", "converted"),
    "value": "payout price total",
}


@lru_cache(maxsize=4096)
def normalised(name: str) -> str:
    """A name without its letter case, spacing and punctuation.

    >>> normalised("IP Address"), normalised("context.userAgent"), normalised("Click Time (UTC)")
    ('ipaddress', 'contextuseragent', 'clicktime')
    """
    return re.sub(r"[\W_]+|(?<=[\W_])utc\W*$", "", unicodedata.normalize("NFKC", name).casefold()) or name
