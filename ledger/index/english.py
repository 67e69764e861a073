"""English word lists for search. Other languages are searched by their words as written."""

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

# Words common in advice and task descriptions. Two texts that share only these are unrelated.
GENERAL_WORDS = STOP_WORDS | frozenset(
    """
    add always another around avoid bad because best better change check create down ever every first fix
    get give go going good help instead keep know last least less let like look make more most need never
    new next now off old once one only out over own please put really right run same see set start still
    sure take tell thing think through time try two under until up update use used using want way well
    without work write wrong yet
    """.split()  # noqa: SIM905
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
