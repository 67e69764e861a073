"""Pairs of bundles that are each intact, with what they show together: `fork`, `unrelated`, or None for one history."""

from tests.proof.verifier.forge import Log, ana, ben

REWRITTEN = "A history that was rewritten."


def longer(log):
    log.remember("A later note.")
    return log


def list_pairs():
    def select(log, *indexes, **options):
        return log.export(start=None, also=indexes, **options)

    whole, forked = ana().export(), ana(REWRITTEN)
    return [
        (whole, whole, None),
        (whole, longer(ana()).export(compact=True), None),
        (whole, longer(ana()).export(start=5), None),
        (whole, select(longer(ana()), 0, earlier=[11]), None),
        (whole, Log("ana").export(), None),
        (whole, ana().export(ben().part()), None),
        (select(ana(), 0), longer(ana()).export(), None),
        (select(ana(), 0), select(longer(ana()), 0), "unrelated"),
        (whole, select(longer(ana(REWRITTEN)), 0), "unrelated"),
        (whole, forked.export(), "fork"),
        (select(ana(), 0), select(forked, 0), "fork"),
        (whole, longer(ana(REWRITTEN)).export(compact=True), "fork"),
        (whole, longer(ana(REWRITTEN)).export(start=9, compact=True), "fork"),
        (whole, select(longer(ana(REWRITTEN)), 0, earlier=[5]), "fork"),
        (select(ana(), 1), select(longer(ana(REWRITTEN)), 1), "fork"),
    ]
