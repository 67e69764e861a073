"""The verifier page on a large bundle: python -m tests.bench.verifier_page BUNDLE

Prints how long the check took, the longest time for which the page could not take input, and the progress shown.
"""

import sys
import tempfile
import time
from pathlib import Path

from ledger.proof.verifier.browser import page as verifier_page
from tests.web.chromium import chromium

WATCH = """() => {
    window.seen = { longest: 0, steps: new Set() };
    let last = performance.now();
    setInterval(() => {
        seen.longest = Math.max(seen.longest, performance.now() - last);
        last = performance.now();
        const bar = document.querySelector("progress");
        if (bar) seen.steps.add(`${bar.previousSibling.textContent} ${Math.floor(bar.value * 10)}`);
    }, 10);
}"""


def main(bundle):
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        path = Path(folder, "verifier.html")
        path.write_bytes(verifier_page().encode())
        page = browser.new_context(offline=True).new_page()
        page.goto(path.as_uri())
        page.evaluate(WATCH)
        started = time.monotonic()
        page.set_input_files("#file", bundle)
        verdict = page.locator("[data-exit] h2").text_content(timeout=0)
        took = time.monotonic() - started
        page.wait_for_timeout(100)
        longest, steps = page.evaluate("[seen.longest, seen.steps.size]")
    print(f"{verdict}: {took:.1f} s; longest pause {longest:.0f} ms; {steps} states of progress shown")


if __name__ == "__main__":
    main(sys.argv[1])
