import subprocess
import sys

from tests.needs import ROOT


def test_the_demo_shows_every_edit_caught():
    done = subprocess.run([sys.executable, "-m", "tests.demo"], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    assert "Every edit was caught" in done.stdout
    assert "recall: ['Refunds come from account 2222.']" in done.stdout
