"""How long a person waits: for the server to start, for one command, and for the viewer's pages."""

import html
import random
import re
import statistics
import sys
import time
import urllib.request
from contextlib import ExitStack
from functools import partial
from urllib.parse import urlencode, urljoin

from ledger.system.paths import find_paths
from ledger.web.discovery import find_link
from tests.bench.report import Row, at_most_times, ms
from tests.bench.stores import command
from tests.bench.timing import Server, race

FLOOR = '`python -c "import mcp"`'


def start(bench):
    places = {size: bench.store(size) for size in (1000, bench.medium, bench.largest)}
    questions = random.Random(0).sample(bench.questions, 11)
    times = {}
    for question in questions:
        runners = {FLOOR: (partial(places[1000].run, sys.executable, "-c", "import mcp"), 1)}
        runners["recall"] = partial(places[bench.medium].memseal, "recall", question), 1
        with ExitStack() as stack:
            for size, place in places.items():
                runners[size] = (
                    lambda place=place: stack.enter_context(Server([command("memseal-mcp")], place)),
                    1,
                )
            for name, seconds in race(runners, rounds=1).items():
                times.setdefault(name, []).append(seconds)
    cost = {name: statistics.median(each) for name, each in times.items()}
    for size in sorted({1000, bench.largest}):
        yield at_most_times(
            f"Start to the answer to `initialize` at {size:,}", cost[size], cost[FLOOR], 1.1, FLOOR
        )
    measure = f"`memseal recall` at {bench.medium:,}, whole process"
    yield at_most_times(measure, cost["recall"], cost[FLOOR], 0.3, FLOOR)


def viewer(bench):
    place = bench.store(bench.medium)
    with Server([command("memseal-mcp"), "--ui", "--ui-port", "0"], place):
        places = find_paths(place.folder / "data", place.folder / "keys", "default")
        for _ in range(100):
            if link := find_link(places):
                break
            time.sleep(0.1)
        else:
            sys.exit(f"The viewer did not start. See {place.folder / 'server.log'}.")
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
        )

        def load(url):
            with opener.open(url) as response:
                return response.url, response.read().decode()

        home, page = load(link)
        links = (urljoin(home, html.unescape(href)) for href in re.findall(r'<a [^>]*href="([^"#]+)"', page))
        # One of each kind of page that the first one links to.
        pages = {re.split("[/?]", url.removeprefix(home))[0]: url for url in links if url.startswith(home)}
        pages |= {"": home, "?q=": f"{home}?{urlencode({'q': bench.questions[0]})}"}
        cost = race({name: (partial(load, url), 1) for name, url in pages.items()}, rounds=5)
    slowest = max(cost, key=cost.get)
    result = f"{ms(cost[slowest])}, for `/{slowest}`"
    yield Row(
        f"The slowest of {len(cost)} viewer pages at {bench.medium:,}", result, "< 1 s", cost[slowest] < 1
    )
