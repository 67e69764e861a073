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

    def weigh_from(first: int) -> tuple[float, int, int]:
        """Return the weight, start and end of as many sentences as fit from this one on."""
        start = sentences[first].start()
        end, terms = min(sentences[first].end(), start + chars), set(matched[first])
        for later in range(first + 1, len(sentences)):
            if sentences[later].end() - start > chars:
                break
            end = sentences[later].end()
            terms |= matched[later]
        return sum(weights[term] for term in terms), start, end

    starts = [first for first in range(len(sentences)) if first == 0 or matched[first]]
    _, start, end = max(map(weigh_from, starts), key=lambda found: found[0])
    before = "… " if start > 0 else ""
    after = " …" if end < len(text) else ""
    return before + text[start:end].strip() + after
