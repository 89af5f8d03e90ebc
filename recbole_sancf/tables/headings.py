"""Which column holds a field."""

import re

_TYPED = re.compile(r"\s*(.*?):(token|float|token_seq|float_seq)\s*", re.IGNORECASE)
# By RecBole's default name of each field, without case and punctuation.
_USUAL_NAMES = {
    "user_id": "user uid username reviewerid customer customerid clientid memberid visitorid",
    "item_id": "item iid asin parentasin businessid movie movieid product productid sku articleid bookid "
    "isbn songid trackid artistid gameid",
    "timestamp": "time ts date datetime unixtime unixreviewtime createdat eventtime orderdate purchasedate",
    "rating": "stars overall score",
}


def name_and_type(heading: str) -> tuple[str, str | None]:
    """An atomic file's headings carry a type, as in `user_id:token`."""
    typed = _TYPED.fullmatch(heading)
    return (typed[1], typed[2].lower()) if typed else (heading.strip(), None)


def columns_for(field: str, headings: list[str], usual_names: bool = True) -> list[int]:
    """The positions of the closest kind of match: the very name, another spelling, or a usual name."""
    names = [name_and_type(heading)[0] for heading in headings]
    spellings = [_plain(name) for name in names]
    usual = _USUAL_NAMES.get(field, "").split() if usual_names else []
    for written, accepted in ((names, [field]), (spellings, [_plain(field)]), (spellings, usual)):
        if found := [position for position, name in enumerate(written) if name and name in accepted]:
            return found
    return []


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()
