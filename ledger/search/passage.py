"""Choose the part of a long text that best matches a query."""

import re

from ledger.search.term_weights import weigh_form
from ledger.search.tokenizer import index_terms, parse_query, phrase_terms, stem

_SENTENCE = re.compile(r".{1,200}?(?:[.!?]\s+|[。!?\n]+|\Z)|.{1,200}\s|.{1,200}", re.DOTALL)


def find_passage(text: str, query: str, chars: int) -> str:
    """Return at most `chars` of whole sentences, with an ellipsis where text is left out."""
    if len(text) <= chars:
        return text
    weights = {
        stem(part): weigh_form(term)
        for term in parse_query(query).terms
        for part in phrase_terms(term.spellings[0])
    }
    sentences = list(_SENTENCE.finditer(text))
    matched = [weights.keys() & map(stem, set(index_terms(each[0])[1])) for each in sentences]
    best = (0.0, 0, chars)
    for first, sentence in enumerate(sentences):
        start, end, terms = sentence.start(), sentence.start() + chars, set[str]()
        for last in range(first, len(sentences)) if matched[first] or not first else ():
            if last > first and sentences[last].end() - start > chars:
                break
            end, terms = min(sentences[last].end(), start + chars), terms | matched[last]
        if (weight := sum(weights[term] for term in terms)) > best[0] or not first:
            best = weight, start, end
    _, start, end = best
    return f"{'… ' * (start > 0)}{text[start:end].strip()}{' …' * (end < len(text))}"
