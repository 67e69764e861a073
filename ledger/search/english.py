"""English word lists for search. They refine the ranking, and no other language depends on them."""

import re

STOP_WORDS = frozenset(
    """
    a about after again all also am an and any are aren as at be been before being both but by can could
    couldn did didn do does doesn doing don during each for from had has have having he her here hers him
    his how i if in into is isn it its just many may me might much must my no nor not of on or other our
    ours shall she should so some such than that the their theirs them then there these they this those to
    too us very was wasn we were what when where which while who whom whose why will with would wouldn you
    your yours
    """.split()  # noqa: SIM905
)

# Everyday words of advice, requests and small talk. They count for little, and name no topic by themselves.
GENERAL_WORDS = STOP_WORDS | frozenset(
    """
    actually add afternoon agree ago ahead almost alone along already alright always amazing another anything anyway
    around ask avoid away awesome back bad because begin best better big bit brilliant btw bye came carry certainly
    change check cheers come continue cool correct correction course create day definitely done down easy either
    else enough even evening ever every everything exactly excellent explain fair far feel few find fine finish
    first fix forget get give go going gone gonna good got great guess ha haha hang happen happy hello help hey hi
    hm hmm hold hope huh idea indeed instead keep kind know last later least leave lesson less let like little lol
    look lot love lovely make matter maybe mean mind minute mistake moment more morning most nah need never
    nevermind new next nice night nope nothing now off oh ok okay old once one only oops out over own part perfect
    perhaps please pls probably proceed put quick quite rather ready really right run said same say sec second see
    seem sense set show simple something soon sorry sound start step still stop stuff sure take tell thank thanks
    thing think though thought through thx time today tomorrow totally try two ugh under understand until up update
    use used using wait want way welcome well whatever without wonder work worry wow write wrong yeah yep yes yet
    yup
    """.split()  # noqa: SIM905
)

# How a text announces that something is no longer as it was.
CHANGE = re.compile(
    r"\b(?:now|no longer|any ?more|instead(?!:)|switched|moved|migrated|replace[ds]?|changed|renamed|raised|lowered"
    r"|increased|reduced|bumped|upgraded|dropped|removed|retired|deprecated|as of|used to|the old|previous(?:ly)?)\b"
)

# Irregular forms, which no stemmer conflates: "what did she buy" is answered by "she bought".
_IRREGULAR = """
    become became, begin began begun, break broke broken, bring brought, build built, buy bought,
    catch caught, child children, choose chose chosen, come came, draw drew drawn, drive drove driven,
    eat ate eaten, feel felt, find found, fly flew flown, forget forgot forgotten, freeze froze frozen,
    get got gotten, give gave given, go went gone goes, grow grew grown, hear heard, hide hid hidden,
    hold held, keep kept, know knew known, lead led, leave left, lose lost, make made, mean meant,
    meet met, pay paid, person people, ride rode ridden, run ran, say said, see saw seen, sell sold,
    send sent, sing sang sung, sleep slept, speak spoke spoken, spend spent, steal stole stolen,
    swim swam, take took taken, teach taught, tell told, think thought, throw threw thrown,
    understand understood, wear wore worn, win won, write wrote written
"""
FORMS = {word: tuple(group.split()) for group in _IRREGULAR.split(",") for word in group.split()}

MONTHS = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
