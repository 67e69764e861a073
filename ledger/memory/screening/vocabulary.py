"""The words that screening knows, as data: each list has its languages side by side.

Words are in lower case. `_` stands for a space, and a final `*` for any ending. Chinese, Japanese and Korean
words match anywhere, and the others as whole words. To add a language, add its words to these lists.
"""

import re
from functools import cache

# ---- Labels. A leading `*` lets one end a compound, as in PGPASSWORD or Datenbankpasswort.

PASSWORD = """
    *password *passwords *passwd *pwd pw psk pswd *passcode *requirepass *storepass *keypass *userpass *dbpass
    *passwort *passwörter *kennwort *wachtwoord contraseña contraseñas contrasena contrasenya senha senhas
    motdepasse palavra-passe mot_de_passe mots_de_passe mdp parola_d'ordine hasł* haslo şifre* sifre sifresi parola
    parolası* parolam parolayı парол* lösenord passord adgangskode salasana heslo jelszó kata_sandi mật_khẩu
    授权码 授權碼 提取码 密码 密碼 口令 パスワード 合言葉 비밀번호 비번 패스워드 암호 पासवर्ड รหัสผ่าน סיסמה
    كلمة_المرور كلمة_السر κωδικός
"""
PASSPHRASE = """
    *passphrase pass_phrase seed_phrase recovery_phrase secret_phrase mnemonic frase_de_paso frase_de_contraseña
    frase_secreta frase_semilla frase-senha phrase_de_passe phrase_secrète wachtwoordzin парольная_фраза
    кодовая_фраза 助记词 助記詞 密码短语 パスフレーズ
"""
PASSWORD_OR_OTHER = """
    basic_auth basic認証 pass clave claves пасс パス credential credentials creds credenciales credenciais credenziali
    zugangsdaten anmeldedaten identifiants inloggegevens 凭据 凭证 認証情報
"""
"""These have everyday meanings too, so a plain word after them is no password."""
KEY = """
    key keys apikey appkey authkey accesskey secretkey privatekey privkey masterkey licensekey *token *tokens
    *secret *secrets *schlüssel *schluessel *sleutel geheimnis llave secreto clé clés totp sk cle clef jeton
    chave segredo chiave segreto klucz* tokenu sekret anahtar* tokenı tokeni ключ* токен* секрет 密钥 密鑰 秘钥
    金鑰 令牌 權杖 キー 鍵 トークン シークレット 키 토큰 시크릿
"""
KEY_IF_ASSIGNED = """
    auth sig sessionid session_id sessid phpsessid jsessionid authorization
"""
PIN = """
    pin pincode geheimzahl geheimnummer digicode türcode tresorcode
    zugangscode alarmcode toegangscode nip пин 暗証番号
    パスコード pinコード pin码 验证码 驗證碼 恢复码 门禁码 핀번호
"""
CODE = """
    code codes combination combo código codigo combinación codice kod kodu код コード 番号 코드
"""
"""These label a PIN if one of `LOCKS` is near."""
LOGIN = """
    login logins logon log_in logs_in sign_in account user username admin root sudo wifi wi-fi wlan vpn ssh
    unlock unlocks usuario usuário cuenta conta acceso acesso sesión zugang anmeldung anmelden einloggen
    benutzer *konto administrator connecter connecte
    entra entrar abre decrypt* déchiffre* entschlüssel* descifra*
    identifiant utilisateur compte connexion accès utente accesso gebruiker inloggen logowanie
    logowania użytkownik kullanıcı giriş логин* учётк* учетк* доступ вход* пользовател* 账号 帐号 帳號 账户 帳戶
    用户 登录 登入 ログイン アカウント ユーザー 계정 로그인 아이디
"""

# ---- What stands between a label and its value.

IS = """
    is are was be now reads remains equals becomes it's that's ser es son era será sería queda quedó ahora
    sigue_siendo ist sei sind war lautet lauten heißt bleibt jetzt nun est sont était sera c'est reste devient
    désormais maintenant é são ficou agora è sono ora resta zijn luidt nu jest brzmi teraz это теперь будет был
    такой şu artık following follows siguiente suivant folgende* seguinte 是 为 為 成 は が 은 는 이 가 है
"""
FILLERS = """
    just still simply currently actually always again literally el la simplemente todavía como siempre noch
    immer einfach wieder aktuell weiterhin le toujours bien o ainda 了 这个 这 以下 如下
"""
"""These may stand between one of `IS` and the value."""
TO = "to auf zu in a al à en par por pour para pra naar na на"
"""These lead to a value only in a sentence with one of `CHANGES`."""
CHANGES = """
    chang* set reset rotat* updat* switch* default* cambi* restablec* actualiz* puse rot* geändert gesetzt
    änder* zurückgesetzt umgestellt setz* modifi* réinitialis* remplac* passé* défini* mud* alter* troc* troqu*
    redefini* impost* reimpost* gewijzigd veranderd zmien* ustaw* смен* измен* помен* сброш* сброс* замен*
"""
OF = """
    for of on de del des du d' para pour für fur vom von zum zur der do da dos das di della dello per voor van
    dla от для к
"""
PLACES = """
    in into at under from by via see since than until en desde bajo según im am auf unter aus bei seit siehe
    dans sur sous depuis chez voir em no na nel nella su op w z в на из под см ask contact like 找 问 問 联系 给
    在 于 於 到 见 見 由
"""
AS = """
    is was as es era como ist war als est comme é è come jest to jako это как 是 为 為 が を は 이 가 을 를
"""
"""These follow a value that comes before its label."""
AS_USER = "as als en que como come"
"""These lead to a user's name, as in "sign in as ana with"."""
THE_NEW_ONE = """
    new now current currently value it it's one use here nuev* ahora actual valor usa neu* jetzt aktuell* wert
    lautet nouve* maintenant désormais actuel* valeur c'est voici nov* agora atual nuov* nieuw* now* teraz yeni
    нов* теперь сейчас значение 新 现在 現在 目前 值 改 今 値 새 현재 지금
"""
"""In a later clause, these show that the label is still the subject."""
USE = """
    use using type enter try with paste usa usar utiliza escribe con nimm nutze verwende mit utilise* tape* avec
    digite com gebruik met użyj используй* введи* 用 输入 輸入
"""
"""These hand a value to the reader, without a word for "is"."""
AND = """
    and but so because when while if after y pero porque und aber weil wenn et mais car e mas ma maar ale и но а
    ve
"""
AFTER_A_VALUE = """
    です でした だ へ変 に変 にし に設定 になり に更新 を使 を入力 입니다 이다 이고 예요 이에요 로 으로 olarak
"""
AFTER_NO_VALUE = """
    bit* byte* char* digit* second* minute* hour* day* ms iteration* round* time* token* user* entries caracter*
    caractère* dígito* segundo* día* zeichen stell* sekunde* tage* chiffre* jour* символ* бит* секунд* знак* 位
    个 個 秒 次 天 年 里 中 文字 桁 回 ビット に保存 に保管 に格納 にあ では に入って で管理 でハッシュ で暗号
    を参照 자리 비트 에_ 에서
"""

# ---- Signs that a value is something else.

IDENTIFIERS = """
    hash* sha sha1 sha256 sha512 md5 digest checksum* fingerprint* thumbprint commit* revision id ids uuid guid
    kid jti identifier serial etag nonce salt trace request_id public pubkey build pr bug fix* merge* image
    address hachage condensé huella identificador públic* publica suma prüfsumme fingerabdruck öffentlich*
    kennung empreinte publique contrôle somme identificateur identifiant impressão impronta pubblic*
    vingerafdruk publieke odcisk publiczn* parmak хеш* хэш* коммит* отпечат* идентификатор* публичн* открыт*
    контрольн* 哈希 雜湊 散列 指纹 指紋 提交 校验 摘要 公钥 编号 标识 修正 修复 ハッシュ コミット
    フィンガープリント 公開 チェックサム 識別子 해시 커밋 지문 공개
"""
"""Anywhere in the gap, these show that a random value is an id or a digest."""
PROPERTIES = """
    name* called file* path dir directory folder url uri host* port format header prefix suffix version method
    length size min max minimum maximum limit count ttl timeout expir* lifetime policy rule* algorithm scheme
    encryption encoding hasher manager field label hint regex pattern ref arn env var variable entry item vault
    ticket issue branch endpoint page form flow module library class error column component template screen
    owner store storage stored kept saved location standard generator strength complexity validat* provider
    issuer budget usage nombre archivo fichero ruta versión longitud política algoritmo gestor entrada rama
    guard* carpeta bóveda ordner dossier pasta cofre tresor coffre 1password bitwarden keepass* lastpass
    keychain datei pfad länge richtlinie algorithmus eintrag liegt steht nom fichier chemin longueur politique
    algorithme gestionnaire entrée branche stocké* nome arquivo caminho versão tamanho percorso versione naam
    bestand nazwa plik wersja dosya sürüm имя файл* путь верси* длина политик* алгоритм* хранится лежит 名称
    名字 文件 路径 版本 长度 長度 策略 算法 规则 管理器 有效期 保存 存放 存在 条目 变量 分支 工单 端口 加密 组件
    字段 模块 页面 接口 函数 服务是 负责人 画面 ライブラリ 関数 担当 campo columna módulo feld spalte modul
    champ colonne 名前 名は ファイル バージョン 長さ ポリシー アルゴリズム 方式 期限 変数 保管 이름 파일 경로
    버전 길이 정책 알고리즘 저장
"""
"""A label that has one of these is about the secret: its name, its place or its rules."""
NOT_SECRET = """
    public pub publishable site cache caching primary foreign partition sort shard idempotency dedup lookup
    object s3 redis row map routing host gpg pgp translation i18n design page next continuation pagination
    cursor recv kms tri metric flag hot unique index pública publica primaria foránea caché idempotencia
    öffentlich* primär publique primaire étrangère pubblica publieke publiczny açık открыт* публичн* первичн*
    кэш* 缓存 快取 幂等 分区 公開 公开 主 外部 キャッシュ 冪等 공개 캐시 기본
"""
"""Next to a key's label, these make it a key that anyone may see."""
LOCKS = """
    door gate alarm safe lock lockbox padlock keypad garage office building entry access unlock recovery backup
    security 2fa mfa otp voicemail puerta alarma acceso fuerte candado portal recuperación tür tresor
    alarmanlage porte portail alarme coffre accès immeuble secours porta cofre acesso portão allarme accesso
    cassaforte deur kluis drzwi alarmu dostępu domofonu kapı двер* домофон* сейф* доступа сигнализаци* ドア 金庫
    解除 玄関 入口 출입 현관 도어
"""
SMALL_WORDS = """
    the a an of to in on is are be not no and or for with by at as it its this that per must should from up one
    all only same her his my our your their plus never always when each every during after before too very than
    you we they also has have can will may but if so still again once into via de la el los las en y que del por
    con un una der die das und im nicht mit von zu le les et du des est pas dans
"""
"""A row of words that has one of these is prose, and no passphrase."""

_LETTER = "[a-zß-öø-ɏа-ӿ]"


def is_unspaced(word: str) -> bool:
    """Say whether a word is Chinese, Japanese, Korean or Thai, and so may touch the next one."""
    return word[0] >= "\u2e80" or "\u0e00" <= word[0] <= "\u0e7f"


@cache
def compile_words(words: str, template: str = "{}") -> re.Pattern[str]:
    """Compile a pattern for any word of a list. The template has `{}` where that word goes."""
    spaced, unspaced = list[str](), list[str]()
    for word in words.split():
        pattern = re.escape(word.rstrip("*")).replace("_", " ")
        if is_unspaced(word):
            unspaced.append(pattern)
        else:
            spaced.append(pattern + r"\w*" if word.endswith("*") else pattern)
    choices = [rf"(?<!{_LETTER})(?:{'|'.join(spaced)})(?!{_LETTER})", *unspaced]
    return re.compile(template.replace("{}", f"(?:{'|'.join(choices)})"))
