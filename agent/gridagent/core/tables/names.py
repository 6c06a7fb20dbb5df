"""What a column's name says about it, in English and in the German of many grid operators' portals."""

import re
import unicodedata

_TIME = re.compile(
    r"(?:\w+ )?(?:date|time|date ?time|time ?stamp|datum|zeit|uhrzeit|zeitstempel|\w*zeitpunkt)"
    r"(?: (?:utc|local|s|ms|us|ns|sec|seconds|epoch|unix|start))*|t|ts|utc|(?:epoch|unix)(?: ?\w+)?|t stamp|"
    r"(?:created|updated|recorded|measured|received|logged) at|last (?:changed|updated)(?: ts)?"
)
_DURATION = re.compile(
    r"(?:run|up|down|on|off|trip|operating|response|rise|cycle|travel|dead|elapsed) time.*"
)
_IDENTIFIER = re.compile(
    r"(?:.* )?(?:id|nr|serial|number)|.*nummer|.*z(?:ä|ae)hlpunkt|(?:\w+ )+no|index|idx|table|row|record|"
    r"line|unnamed \d+|index level \d+|dataid|mpan|nmi|ean|meter|device|site|station|sensor|channel|phase|"
    r"tag(?: ?(?:id|index))?|mprn|address"
)
_LABEL = re.compile(r"(?:is )?(?:anomaly|attack|outlier)|labels?|class|marker|change ?point|target|quality")
_SERIES = re.compile(
    r"(?:tag|point|channel|signal|sensor|variable|parameter|metric|measurement|quantity|device|meter|"
    r"z(?:ä|ae)hlpunkt|entity|series|topic|messstelle)(?: ?(?:name|id|path|index))?|name|field|var name|"
    r"data source"
)
_VALUE = re.compile(r"(?:(?:var|float|read) ?)?value|val|payload|reading|(?:mess)?wert")
_UNIT = re.compile(
    r"[\[(].*[\])]|[mkgμ]?(?:v|a|w|va|var|hz|pa|bar|ohm|ω|s|m|g|l|j)h?(?:/\w+)?|[°º]\s?[cf]?|deg ?[cf]?|"
    r"volts?|amps?|watts?|[cfk%-]|%rh|p\.?u\.?|rpm|rad|h|min|unit\w*|utc|ts|text|\S+/\S+|.*(?:yy|hh:mm).*"
)


def words(name: str) -> str:
    """`DeviceTimeStamp [UTC]` becomes `device time stamp`."""
    name = unicodedata.normalize("NFKC", name)
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"[\[(][^\[(]*[\])]$", "", name))
    return " ".join(re.findall(r"[^\W_]+", name.lower()))


def plain_name(name: str) -> str:
    """The same for `Oil Temp` and `oil_temp`. Signs and units stay, since `+A` is not `-A`."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold()


def is_time_name(name: str) -> bool:
    # A capital T is a temperature.
    return bool(_TIME.fullmatch(words(name))) and not (
        _DURATION.match(words(name)) or name[:2].strip() == "T"
    )


def is_identifier_name(name: str) -> bool:
    """Whole numbers under this name identify a row, and measure nothing."""
    return bool(name == "#" or _IDENTIFIER.fullmatch(words(name))) and not unit_in(name)


def is_label_name(name: str) -> bool:
    """Numbers under this name judge a row."""
    return bool(_LABEL.fullmatch(words(name))) and not unit_in(name)


def is_value_name(name: str) -> bool:
    """The name says only that these are the readings, so what they measure stands elsewhere."""
    return bool(_VALUE.fullmatch(words(name)))


def is_units_name(name: str) -> bool:
    return words(name) in ("unit", "units", "uom", "einheit", "unit of measure", "unit of measurement")


def is_series_name(name: str) -> bool:
    """Cells under this name say whose reading a row holds."""
    return bool(_SERIES.fullmatch(words(name)))


def is_unit(cell: str) -> bool:
    return bool(_UNIT.fullmatch(unicodedata.normalize("NFKC", cell).lower()))


def unit_in(name: str) -> str:
    """The `kWh` of `Load [kWh]` or `Load (kWh)`."""
    found = re.search(r"\[([^\[\]]+)\]$|\(([^()]+)\)$", unicodedata.normalize("NFKC", name))
    return (found[1] or (found[2] if is_unit(found[2]) else "")) if found else ""


def zone_in(name: str) -> str | None:
    """The zone of `Time (UTC)`, `Date Time, GMT-05:00` or `MTU (CET/CEST)`. A lone `CET` may mean either."""
    if found := re.search(r"\b([CEW]ET)/[CEW]EST\b|\bMEZ/MESZ\b", name):
        return found[1] or "CET"
    if found := re.search(r"(?:UTC|GMT) ?([-+])(\d\d?)(?::?(\d\d))?", name):
        return f"{found[1]}{found[2]:0>2}:{found[3] or '00'}"
    return "UTC" if re.search("UTC|Utc|(?<![a-z])utc(?![a-z])", name) else None
