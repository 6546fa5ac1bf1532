"""The names that mark a column as an identifier, where its values alone could be measurements."""

import re

_OF_ROWS = r"index|row(?:names?)?|unnamed: \d+"
_OF_ENTITIES = "id|key|subject|patient|customer|client|user|person|account"
IDENTIFIER = re.compile(rf"(?i:{_OF_ROWS}|(?:.*[_. ])?(?:{_OF_ENTITIES}))|.*[a-z]I[dD]")


# Near numbers of these need not be alike, so no slope or curve may run through them.
POSTCODE = re.compile(r"(?i:(?:.*[_. ])?(?:post(?:al)?[_. ]?code|zip(?:[_. ]?code)?|plz|fips))")
