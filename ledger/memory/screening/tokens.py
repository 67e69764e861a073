"""Secrets that are known by their form: issuers' tokens, and private keys."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache

from ledger.memory.screening.values import Secret, is_example

# The formats that issuers document. `@` stands for a letter or digit, `%` for one of those, `_` or `-`.
_EXACT = {
    "anthropic-key": r"sk-ant-%{20,}+",
    "openai-key": r"sk-(?:proj|svcacct|admin|or-v1)-%{20,}+",
    "api-key": r"sk-@{32,}+|xai-@{40,}+|gsk_@{40,}+|pplx-@{40,}+|r8_@{37}|pcsk_\w{40,}+|lsv2_[ps][tk]_\w{30,}+"
    r"|tvly-%{30,}+|nvapi-%{40,}+|xkeysib-%{60,}+",
    "github-token": r"gh[pousr]_@{30,}+|github_pat_\w{40,}+",
    "gitlab-token": r"gl(?:pat|ptt|dt|rt|cbt|oas|soat|ft|imt|agent)-[\w.-]{20,}+|GR1348941%{20}",
    "aws-key": r"(?:AKIA|ASIA)[A-Z0-9]{16}|ABSK[A-Za-z0-9+/=]{100,}+",
    "google-key": r"AIza%{35}|GOCSPX-%{24,}+|ya29\.[\w.-]{30,}+",
    "azure-key": r"[\w~.-]{3}\dQ~[\w~.-]{31,34}",
    "slack-token": r"x(?:ox[abeprs]|app)[-.][\w.-]{20,}+",
    "webhook-url": r"hooks\.slack\.com/[a-z]++/[\w/]{30,}+|discord(?:app)?\.com/api/webhooks/\d++/%{30,}+",
    "stripe-key": r"[sr]k_(?:live|test)_@{16,}+|whsec_[A-Za-z0-9+/=]{24,}+",
    "npm-token": r"npm_@{36}",
    "pypi-token": r"pypi-Ag%{40,}+",
    "registry-token": r"dckr_[po]at_%{20,}+|rubygems_[0-9a-f]{48}|AKCp@{60,}+",
    "huggingface-token": r"hf_@{30,}+",
    "sendgrid-key": r"SG\.%{16,}+\.%{30,}+",
    "telegram-token": r"(?:bot)?\d{8,10}:AA%{32,33}",
    "shop-token": r"shp(?:at|ca|pa|ss)_[0-9a-fA-F]{32}|sq0(?:atp|csp)-%{22,}+",
    "cloud-token": r"do[opr]_v1_[0-9a-f]{64}|dapi[0-9a-f]{32}|fo1_%{40,}+|nfp_@{36}|HRKU-%{30,}+"
    r"|sbp_[0-9a-f]{40}|sb_secret_%{20,}+|pscale_[a-z]++_[\w.=-]{30,}+|pul-[0-9a-f]{40}|tskey-%{20,}+"
    r"|@{14}\.atlasv1\.%{50,}+",
    "vault-token": r"hv[sbr]\.%{24,}+|dp\.(?:pt|st|sa|ct)\.[\w.-]{40,}+|ops_eyJ[A-Za-z0-9+/=_-]{60,}+",
    "service-token": r"lin_api_@{40}|ntn_@{40,}+|ATATT3[\w=-]{60,}+|figd_%{30,}+|PMAK-[0-9a-f-]{50,}+"
    r"|pat@{14}\.[0-9a-f]{64}|sntry[su]_[A-Za-z0-9+/=_]{40,}+|gl(?:sa|c)_[\w+/=]{32,}+|NRAK-[A-Z0-9]{27}"
    r"|CCIPAT_\w{40,}+|bkua_[0-9a-f]{40}|sq[apu]_[0-9a-f]{40}|phx_@{40,}+",
    "jwt": r"eyJ%{10,}+\.eyJ%{10,}+\.%{16,}+",
    "private-key": r"AGE-SECRET-KEY-1[A-Z0-9]{58}|PRIVATE\+KEY\+[\w/.-]{1,100}\+[0-9a-f]{8}\+[A-Za-z0-9+/=]{44}",
}  # fmt: skip

# Forms that an id, a cache key or a piece of base64 can have too, and prefixes that many issuers share.
_LOOSE = {
    "api-key": r"m0-%{20,}+|key-[0-9a-f]{32}|re_@{8}_@{20,}+|[0-9a-f]{32}-us\d\d?|(?:fc|csk|pa)-@{32,}+"
    r"|sk[-_](?:[a-z]{2,10}[-_])?%{20,}+|[a-z]{2,10}_(?:sk|pat|secret|token|api|key)_@{24,}+|jina_%{40,}+",
    "github-token": r"gh[pousr]_@{16,}+",
    "google-key": r"1//0%{40,}+|AIzaSy%{24,}+",
    "registry-token": r"oy2[a-z0-9]{43}|cio@{32}",
    "twilio-key": r"SK[0-9a-f]{32}",
    "discord-token": r"[MNO]%{23,27}\.%{6}\.%{27,40}",
    "shop-token": r"EAA@{60,}+",
    "cloud-token": r"rnd_@{24,}+",
    "service-token": r"secret_@{32,}+|sl\.[\w.-]{100,}+",
}  # fmt: skip
_KINDS = [*_EXACT, *_LOOSE]

# A token starts a word, or follows an escape, a colour code or a name, as it does in a pasted log.
_START = (
    r"(?:(?<![\w-])|(?<=\\[nrt])|(?<=%[2-7][0-9A-F])|(?<=[\[;]\dm)|(?<=[\[;]\d\dm)"
    r"|(?<=_)(?=gh[pousr]_|github_pat_|A[KS]IA|xox))"
)
_PRIVATE_KEY = (
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,6}-----(?:(?:[^-]|-(?!----))*+-----END [A-Z ]{0,50}-----"
    r"|(?:(?:\s|\\[nr])*+[A-Za-z0-9+/=]{20,}+)++)|Private-Lines: \d{1,3}(?:\s*+[A-Za-z0-9+/=]{20,}+)++"
)
_WORDS = r"(?:[A-Za-z0-9]{1,6}[_.-])?(?:(?:[A-Z]?[a-z]{1,14}|[A-Z]{1,14}|\d{1,4})\d{0,3}(?:[_.-]|$))++"
_COUNTING = r"(?i)abcdefghij|123456789"
_LONGEST_PATH = 200
_SHORTEST = b"a" * 20
"""Every token has no space, and 20 characters in a row that `_classify` calls `a`. Most words do not."""


def _classify(character: str) -> str:
    if character.isalnum() or character in "_-+/.~=":
        return "a"
    return " " if character.isspace() else "?"


_CLASSES = "".join(_classify(chr(byte)) for byte in range(256)).encode()


@cache
def _compile_formats() -> re.Pattern[str]:
    formats = "|".join(f"({each})" for each in (*_EXACT.values(), *_LOOSE.values()))
    formats = formats.replace("@", "[A-Za-z0-9]").replace("%", r"[\w-]")
    return re.compile(rf"{_START}(?:{formats})(?![A-Za-z0-9])", re.ASCII)


def find_tokens(text: str) -> list[Secret]:
    found = list(_find_private_keys(text)) if "PRIVATE KEY" in text or "Private-" in text else []
    classes, end = text.encode("ascii", "replace").translate(_CLASSES) + b" ", 0
    while (run := classes.find(_SHORTEST, end)) >= 0:
        start, end = classes.rfind(b" ", 0, run) + 1, classes.index(b" ", run)
        word = text[start:end]
        for each in _find_in_word(word) if len(word) > _LONGEST_PATH else _find_in_short_word(word):
            found.append(each._replace(start=start + each.start, end=start + each.end))
    return found


def _find_in_word(word: str) -> list[Secret]:
    secrets = []
    for found in _compile_formats().finditer(word):
        token, form = found[0].rstrip("."), (found.lastindex or 1) - 1
        if is_example(token) or re.fullmatch(_WORDS, token):
            continue
        is_certain = form < len(_EXACT) and not re.search(_COUNTING, token)
        secrets.append(Secret(found.start(), found.start() + len(token), _KINDS[form], is_certain))
    return secrets


_find_in_short_word = lru_cache(maxsize=256)(_find_in_word)  # a project's name is in each of its memories


def _find_private_keys(text: str) -> Iterator[Secret]:
    for found in re.finditer(_PRIVATE_KEY, text):
        if any(len(set(line)) > 4 for line in re.findall("[A-Za-z0-9+/]{30,}", found[0])):
            # A manual shows the first line of a key and then dots, which is too little to be sure of.
            is_shortened = len(found[0]) < 250 and ("..." in found[0] or "…" in found[0])
            yield Secret(*found.span(), "private-key", not is_shortened)
