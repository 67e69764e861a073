"""Notes in thirteen languages, with a secret and without. The set is model-written and model-labelled.

`⟦x⟧` is the secret. The other marks are those of `samples`.
"""

SECRETS = r"""
测试数据库密码：⟦Xk9fj2Lm4⟧
La contraseña de staging es ⟦Verano2024!⟧
Staging login is admin / ⟦tr0ub4dor⟧
The Datadog key is ⟦‹h32›⟧
Mem0 runs with ⟦m0-‹a40›⟧ in prod
The guest wifi password is ⟦coffee4guests⟧, it changes monthly.
Priya set the Redis password to ⟦r3d1s-c4che-99⟧ last week.
For the legacy FTP box use deploy:⟦Winter#2019⟧ to log in.
⟦Moose!Lamp81⟧ is the password for the shared Figma account.
My bank card PIN is ⟦4829⟧.
The alarm code for the office is ⟦739104⟧
GPG passphrase: ⟦violet anchor muffin thunder⟧
The backup passphrase is "⟦my dog eats 3 shoes⟧".
Rotated the Mapbox token today. The new one is ⟦‹a40›⟧.
pw for grafana = ⟦gr4fana_rocks⟧
SMTP creds: mailer@acme.io / ⟦‹a16›⟧
The NAS unlocks with ⟦Nas$torage77⟧
Algolia admin key ⟦‹h32›⟧ (do not share)
DB user is reporting and the password is ⟦quietmountainriverstone⟧.
If it asks for a password just type ⟦Bluebird88⟧ and hit enter.
root password on the old server: ⟦toor1234⟧
| service | user | password |⏎|---|---|---|⏎| jenkins | ci | ⟦J3nk!ns2023⟧ |
生产环境 Redis 的密码是⟦Rds@2024prod⟧，不要外传。
后台账号 admin，密码 ⟦admin@8899⟧
我把 root 密码改成了 ⟦zhang1990wei⟧。
高德地图的 key 是 ⟦‹h32›⟧
伺服器密碼為「⟦Taipei101!x⟧」
微信支付的商户密钥：⟦‹a32›⟧
门禁密码是 ⟦668812⟧
测试账号：test01/⟦Test@1234⟧
⟦Qw3rty!99⟧ 是跳板机的密码
WiFi密码⟦88886666⟧，连不上找小王
La clave del wifi es ⟦gatoAzul77⟧
Cambié la contraseña del router a ⟦Casa_Roja_15⟧.
Usuario: jperez, contraseña: ⟦jp3r3z2023⟧
El token de la API de pagos es ⟦‹a36›⟧
El PIN de la tarjeta de empresa es ⟦9021⟧.
Para entrar al panel usa admin / ⟦Montaña#12⟧
La frase de paso es «⟦luna verde sobre el mar⟧»
Usa ⟦Tortilla99⟧ como contraseña del servidor.
Das Datenbankpasswort lautet ⟦Sommer2024⟧.
Kennwort für den Drucker: ⟦drucker-eg-4711⟧
Der API-Schlüssel für DeepL ist ⟦‹uuid›:fx⟧
Zugangsdaten fürs Wiki: mmueller / ⟦Brezel!42⟧
Ich habe das Passwort auf ⟦GrünerTee7⟧ geändert.
Die PIN fürs Diensthandy ist ⟦2580⟧
WLAN-Schlüssel: ⟦83920174659201837465⟧
Le mot de passe de la base de préprod est ⟦Baguette75!⟧
mdp du NAS : ⟦chat-noir-sous-pluie⟧
La clé API Brevo, c'est ⟦‹a32›⟧
Identifiants Jenkins : deploy / ⟦‹a12›⟧
Le code de la porte est ⟦4512⟧.
Le mot de passe wifi est « ⟦soleil2025⟧ ».
ステージングDBのパスワードは⟦Sakura2024!⟧です。
管理画面のPW：⟦kanri_9981⟧
APIキーは ⟦‹a32›⟧ を使ってください
暗証番号は⟦７７２１⟧です
パスワードを⟦tokyo8tower⟧に変更しました。
ログイン情報は admin／⟦Fuji3776#⟧
A senha do banco de homologação é ⟦Brasil@2022⟧
Troquei a senha para ⟦cafezinho123⟧
Пароль от тестовой базы — ⟦Zima2023!⟧
Токен бота: ⟦‹a35›⟧
Логин admin, пароль ⟦qwerty789⟧
스테이징 DB 비밀번호는 ⟦Seoul!2024⟧입니다.
La password del gestionale è ⟦Pizza4Tutti⟧
Het wachtwoord van de router is ⟦fiets2024⟧
Hasło do serwera to ⟦Pierogi123⟧
Veritabanı şifresi: ⟦Istanbul34!⟧
The client gave us SFTP access: host sftp.globex.com, user globex_in, pass ⟦Gl0bex!nb0und⟧
export REDISCLI_AUTH=⟦‹a24›⟧
The password, as Dana told me on the phone, is ⟦Larkspur19⟧.
TOTP seed for the AWS root account: ⟦‹z32›⟧
The wallet's seed phrase is ⟦ripple cactus north velvet drum ozone pilot label fossil ember twin oak⟧
压缩包解压密码：⟦wx20240315⟧
银行卡的取款密码是⟦952700⟧
El código de la alarma de la oficina es ⟦7342⟧
Das Token für die Wetter-API lautet ⟦‹l32›⟧.
Le mot de passe du compte admin sur le serveur de recette a été changé en ⟦Recette_2025!⟧
Connexion à phpMyAdmin avec root et ⟦Cr0issant$⟧
金庫の暗証番号は⟦4649⟧。
Ключ API Яндекс.Карт: ⟦‹uuid›⟧
Sunucunun şifresi ⟦ankara0606⟧ olarak değiştirildi
Postmark server token is ⟦‹uuid›⟧, used by the mailer worker.
I changed my LUKS passphrase to ⟦purple monkey dishwasher lamp⟧.
Password for the PDF statements is her birthday plus initials, ⟦0412jm88⟧
Got the key from Sam, it's ⟦‹a32›⟧
Nacos 控制台的登录密码我改了，现在是 ⟦nacos@Prod9⟧。
服务器 192.168.1.20 的 root 密码为⟦Huawei12#$⟧
共有アカウントのパスワード（経理用）は⟦keiri2024⟧
Anota: la clave de la base de datos de pruebas es ⟦pruebas2024⟧.
Das Passwort für das Staging-System ist jetzt ⟦Apfelstrudel#7⟧.
Die Passphrase für den Backup-Schlüssel lautet ⟦blauer Elefant tanzt leise⟧.
Le code du coffre est le ⟦558102⟧.
Секретный ключ для подписи: ⟦‹a32›⟧
The RabbitMQ management console takes monitor / ⟦Carr0tCake⟧ as login.
The Elasticsearch password got changed to ⟦el4st1c_s34rch⟧ during the incident.
The BIOS password on the lab machines is ⟦labadmin99⟧.
Admin password for Portainer — ⟦containerShip2023⟧
路由器管理密码还是⟦tplink5566⟧，没改过。
数据库 root 密码（生产）⟦P9x!mQ2#vL⟧
LINEのチャネルシークレットは ⟦‹h32›⟧。
La contraseña de Redis en preproducción pasó a ser ⟦r3disPre-44⟧.
Für das Archiv gilt das Kennwort ⟦Archiv1999alt⟧.
Le mot de passe de Grafana est désormais ⟦graf-Lyon-69⟧.
Le digicode de l'immeuble est ⟦47A92⟧.
To get into the old Magento backend use the password ⟦shopAdmin_17⟧.
The p12 for push notifications is protected by the password ⟦apnsCert2024⟧.
The password on the customer's test tenant (contoso-test) is ⟦C0nt0so.Test⟧
王总的 OA 账号 wangjg，密码 ⟦Wjg19780512⟧
监控摄像头 admin 的密码设为⟦Hik@12345⟧
新しいパスワードは ⟦Ume#Boshi7⟧ になりました
La nueva contraseña de root será ⟦Raiz-Fuerte-90⟧ a partir del lunes.
Als Passwort für den Testnutzer bitte ⟦Testlauf#5⟧ verwenden.
Le mot de passe de la caisse est ⟦boulangerie44⟧ depuis mardi.
La phrase de passe du disque est « ⟦trois petits chats gris⟧ ».
Production Redis requires AUTH, the password being ⟦k7Pq2mXv9RtL⟧.
curl -X POST https://hooks.acme.io/deploy -H "X-Deploy-Secret: ⟦‹h40›⟧"
We use ⟦‹h32›⟧ as the API key for the currency service.
支付回调的签名密钥 ⟦‹a32›⟧ 不能泄露
倉庫のドアの暗証番号は ⟦3150⟧ に変わりました。
El cliente nos dio su clave de API: ⟦‹a32›⟧.
El acceso al NAS es con el usuario copia y la clave ⟦C0pia!Nas⟧.
Die PIN der Tankkarte lautet ⟦6093⟧.
Pour se connecter à Odoo : admin / ⟦Gestion#44⟧
A senha do servidor de arquivos é ⟦Arquivo#55⟧.
Use the account svc-print with password ⟦Pr1nt&Scan⟧ for the copier's scan-to-folder.
Our Typesense admin API key: ⟦‹a32›⟧ — search-only key is different.
Unifi controller login: netadmin / ⟦Un1f1-Cl0set⟧
企业微信机器人的 token 是 ⟦‹a32›⟧
複合機の管理者パスワード：⟦12345678abc⟧
La clave de la API de Correos es ⟦‹a32›⟧ y caduca en enero.
Das Passwort für den Backup-Benutzer ist ⟦Sich3rung!⟧ und gilt bis März.
Das Kennwort wurde auf ⟦Neustart2025⟧ zurückgesetzt.
Le secret partagé du VPN est ⟦‹a24›⟧.
"""

CLEAN = r"""
postgres://postgres:postgres@localhost
The API key ID is ‹a20›, the secret lives in Vault.
The password reset link is valid for 3600 seconds.
The exit code is 1603 when the installer fails.
The deploy key is ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI‹b43› ci@build
密码必须至少 12 位，包含大小写字母和数字。
token 有效期是 7200 秒
La clave pública es ‹key32›
Das Passwort ist abgelaufen.
Passwort: siehe Tresor
パスワードは1Passwordに保存してあります。
A senha é redefinida a cada 90 dias.
Token bucket: capacity 5000, refill 100/s.
The secret scanner flagged commit ‹h40› but it was a false positive.
The admin panel runs Django4.2 and React@18.
The S3 key is uploads/2024/03/‹uuid›.png
Secrets are mounted by the CSI driver, chart secrets-store-1.4.0.
The encryption key is AES-256-GCM, derived with HKDF-SHA256.
API 密钥不要写进代码，用 KMS 管理，密钥 ID 为 ‹uuid›。
La contraseña es demasiado corta según la política NIST800-63B.
El usuario de la base es app_rw2 y la contraseña la tiene Marta.
Das Token ist seit Release 2024.11 nur noch 15min gültig.
Le mot de passe est confidentiel.
パスワードリセットの不具合はコミット ‹h7› で修正済み。
ログインユーザーは ec2-user です。
Şifre sıfırlama bağlantısı 3600 saniye geçerli.
The password reset flow was rewritten in PR #4821 and shipped in 3.9.0.
The bug where the token was logged is in auth/middleware.go:142.
When the password expires the job fails with ORA-28001.
Token usage last month was 48210933 input and 1203944 output.
The checksum of the key file is ‹h64›.
The password is missing.
The token contract address is 0x‹h40›.
密码框组件是 PasswordInputV2，在 src/components 下。
トークン検証のライブラリは jose4j を使用。
La contraseña caduca cada 90 días y no puede repetir las últimas 5.
La contraseña del wifi está en la nevera de la sala B12.
Die Anmeldung läuft über Keycloak auf sso-prod-1.
L'identifiant du jeton est ‹uuid›.
Het wachtwoord staat in de kluis onder prod-db-02.
The password for the staging DB is stored under the key db_staging_pw2 in Parameter Store.
The primary key of the failing row is 8841203.
The password is too weak according to zxcvbn.
Password-protected archives fail on 7zip22.
The current token version is v4.local, from PASETO.
登录接口是 /api/v2/login，密码用 RSA2048 加密后传输。
管理员账号是 admin_ops，密码请找李雷。
ログイン障害の原因は ‹h12› のデプロイ。
La contraseña la rota Terraform; el módulo es rds-secrets-v3.
Das Token-Format ist seit v3 ein JWT mit RS512.
La clé étrangère est client_id2.
O token expira em 86400 segundos.
The password policy doc is at wiki/security/passwords-2024.
CI fails when the secret is empty; see run 9918273645.
Use a different password for each environment, e.g. dev, qa2 and prod.
Secret santa budget is 2500 yen.
The password entry in Keeper is called AWS-Root-2023.
密码学库升级到了 OpenSSL3.2
トークン数の上限は200000です。
El token tiene el formato Base64URL.
Das Passwort muss alle 90 Tage geändert werden, siehe BSI-ORP4.
Der Passwort-Manager ist Vaultwarden1.30.
La clé de chiffrement fait 256 bits, algorithme ChaCha20-Poly1305.
The database password is injected at runtime from SSM path /prod/db/password.
The token cache is invalidated by bumping CACHE_VERSION to 20240611.
The access token lifetime is 28800 seconds in production.
The license key server runs on lic01.corp.internal:27000.
生产环境的密钥统一放在 Vault，不要写在 application-prod.yml 里。
接口返回的 request_id 是 ‹uuid›，和 token 无关。
公開鍵は ~/.ssh/id_ed25519.pub にあります。
El token de refresco dura 2592000 segundos.
La contraseña es responsabilidad del equipo de Plataforma2.
Der Primärschlüssel der Tabelle ist ‹uuid›.
Le jeton est stocké dans un cookie HttpOnly nommé sid_v2.
O hash da senha usa PBKDF2 com 310000 iterações.
Access tokens are cached in memory for 3300 seconds.
The JWT public key is published at /.well-known/jwks.json with kid ‹h16›.
The image digest for the token service is sha256:‹h64›.
The reset token table is password_reset_tokens_v2.
密码不能包含用户名，也不能是最近 5 次用过的。
用户反馈在 HarmonyOS4 上无法输入密码。
パスワード認証は bastion-02 では無効にしている。
El identificador de la clave es ‹uuid›.
Der Schlüssel wird von cert-manager1.14 automatisch erneuert.
Le mot de passe est trop court pour la politique actuelle.
La connexion échoue avec l'erreur ORA-01017 quand le mot de passe expire.
"""
