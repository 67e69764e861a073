"""Everyday words, which name no topic: those of grammar, requests and small talk.

The lists only refine. In a language that has none, a word's length and its count in the store say the same, less well.
"""

import re
from itertools import pairwise

from ledger.search.english import GENERAL_WORDS
from ledger.search.tokenizer import stem

# Without accents, as the tokenizer writes them. Words that are also English or a technical name are left out.
_SPACED = """
    aber alles also anderen auch auf aus bei bitte dabei damit danke dank dann das dass dem den der des dich die dies
    diese dir doch ein eine einem einen einer einmal erst fertig fur ganz geht genau gerne gleich gut habe haben hier
    ich ist jetzt kann kannst klar klingt lass mach mache machen mal mehr mich mir mit nach nein nicht nichts noch
    nochmal nur oder passt perfekt ruckgangig schon sehr sich sie sieht sind super und uns versuch versuche versuchen
    vielen vom von vor warte weiter wie wieder wir wird zum zur zuruck

    adelante ahora algo antes asi bien bueno como con continua dale del demas deshaz ese eso esta este esto favor
    genial gracias hacer hay haz hazlo intenta intentalo las listo los mas mejor mismo muchas muy nada nuevo otra otro
    para perfecto pero por prueba puedes que resto sigue sin solo tambien todo una uno vale vez

    accord alors annule aussi avec bon bonne cela ces cette comme dans donc elle encore essaie est fais faire fait les
    mais merci moi non nous oui parfait pas peux plait pour qui reessaie rien reste sont suite sur tous tout tres une
    vas voila vous

    agora beleza certo com continuar faca isso mais muito nao novamente novo obrigada obrigado otimo perfeito pode sim
    tenta tente tudo uma

    ancora anche avanti bene che della fai gli grazie nuovo perfetto piacere prova puoi questo riprova tutto vai

    alsjeblieft bedankt dat deze doe door een goed graag het maar nee niet nog opnieuw prima probeer verder voor

    без было вот все давай дальше делай для еще если есть как ладно можно надо нет нужно она они остальное остальные
    отлично отмени пожалуйста пока понял попробуй потом при продолжай раз сделай снова спасибо супер так там теперь
    только тут уже хорошо что это этот
"""
_UNSPACED = """
    继续 剩下的 做完 再试一次 谢谢 好的 可以 不错
    没问题 明白了 知道了 撤销 刚才
    这个 那个 这样 一下 一个 我们 你的 什么 怎么
    现在 然后 就这样 麻烦 辛苦了 重新 其他 不要 不用 已经 还是 没有 是的
    続けて 残り 一度 う一 試して 度試 お願い 了解 大丈夫 進めて 戻して 元に 完璧 問題ない
"""
_HIRAGANA = re.compile(r"[\u3041-\u309f ]+")

_WORDS = GENERAL_WORDS | frozenset(_SPACED.split())
_PAIRS = frozenset(" ".join(pair) for word in _UNSPACED.split() for pair in pairwise(word))
_STEMS = frozenset(map(stem, GENERAL_WORDS))


def is_everyday(term: str) -> bool:
    return term in _WORDS or term in _PAIRS or stem(term) in _STEMS or bool(_HIRAGANA.fullmatch(term))
