"""How long a person waits: for the server to start, for one command, and for the viewer's pages."""

import html
import random
import re
import statistics
import sys
import time
import urllib.request
from collections import defaultdict
from functools import partial
from urllib.parse import urlencode, urljoin

from ledger.system.paths import find_paths
from ledger.web.discovery import find_link
from tests.bench.report import Row, at_most_times, ms
from tests.bench.stores import command
from tests.bench.timing import Server, race, timed

FLOOR = '`python -c "import mcp"`'


def start(bench):
    places = {size: bench.store(size) for size in (1000, bench.medium, bench.largest)}
    times = defaultdict(list)
    for question in random.Random(0).sample(bench.questions, 7):
        times[FLOOR].append(timed(places[1000].run, sys.executable, "-c", "import mcp"))
        times["recall"].append(timed(places[bench.medium].memseal, "recall", question))
        # One server at a time: it goes on importing after it has listed its tools.
        for size in sorted({1000, bench.largest}):
            began = time.perf_counter()
            with Server([command("memseal-mcp")], places[size]) as server:
                assert server.list_tools()
                times["list", size].append(time.perf_counter() - began)
                server.call("recall", query=question)
                times["call", size].append(time.perf_counter() - began)
    cost = {name: statistics.median(each) for name, each in times.items()}
    for size in sorted({1000, bench.largest}):
        measure = f"Start to the answer to `tools/list` at {size:,}"
        yield at_most_times(measure, cost["list", size], cost[FLOOR], 0.3, FLOOR)
    result = at_most_times("", cost["call", bench.largest], cost[FLOOR], 1, FLOOR).result
    yield Row(f"Start to the answer to the first `recall` at {bench.largest:,}", result)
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
        listed = ("look-alikes", "secrets", "at-risk", "promotions", "corrections", "export?count=on")
        pages |= {path: home + path for path in (*listed, "?q=the", "?state=archived", "?tag=none")}
        session = re.search(r'href="([^"]*/session\?[^"]+)"', load(pages["sessions"])[1])
        pages |= {"session": urljoin(home, html.unescape(session[1]))} if session else {}
        pages |= {path: pages["memory"].replace("/memory?", f"/{path}?") for path in ("replace", "forget")}
        cost = race({name: (partial(load, url), 1) for name, url in pages.items()}, rounds=5)
    slowest = max(cost, key=cost.get)
    result = f"{ms(cost[slowest])}, for `/{slowest}`"
    yield Row(
        f"The slowest of {len(cost)} viewer pages at {bench.medium:,}", result, "< 1 s", cost[slowest] < 1
    )
