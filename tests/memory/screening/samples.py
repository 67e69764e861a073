"""Texts with a secret and texts without one. The set is model-written and model-labelled.

It was written without sight of the screening rules. Every secret is made up at run time, with its format's
prefix, alphabet and length but no valid checksum or key structure.

A template is one line. `«x»` is the secret and `‹x›` is random filler, where x is a name in FORMATS or an
alphabet and a length (`h40`). `⏎` is a line break. `¦` is dropped: it splits prefixes, for secret scanners.
"""

import base64
import json
import random
import re
import string
import textwrap
import uuid

ALNUM = string.ascii_letters + string.digits
ALPHABETS = {
    "a": ALNUM,
    "b": ALNUM + "+/",
    "c": string.ascii_letters,
    "d": string.digits,
    "e": "QPZRY9X8GF2TVDW0S3JN54KHCE6MUA7L",
    "h": "0123456789abcdef",
    "l": string.ascii_lowercase + string.digits,
    "s": "!#%*^",
    "u": ALNUM + "-_",
    "z": string.ascii_uppercase + "234567",
}
WORDS = ["amber", "falcon", "harbor", "maple", "otter", "pepper", "quartz", "river", "tundra", "walnut"]


def encode(text):
    return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


def make_jwt(rng):
    claims = json.dumps({"sub": fill("‹d8›", rng), "exp": rng.randrange(2**31)}, separators=(",", ":"))
    return ".".join([encode('{"alg":"HS256","typ":"JWT"}'), encode(claims), fill("‹u43›", rng)])


def wrap(start, width=64, newline="\n"):
    """Return a maker of a key's body, in lines. The armour around it is no secret."""
    return lambda rng: newline.join(textwrap.wrap(fill(start, rng), width))


FORMATS = {
    "ghp": "gh¦p_‹a36›",
    "gho": "gh¦o_‹a36›",
    "ghs": "gh¦s_‹a36›",
    "ghpat": "github¦_pat_11‹z20›_‹a59›",
    "gitlab": "gl¦pat-‹u20›",
    "runner": "gl¦rt-‹u20›",
    "openai": "sk¦-proj-‹u74›T3Bl¦bkFJ‹u74›",
    "openai_old": "sk¦-‹a20›T3Bl¦bkFJ‹a20›",
    "anthropic": "sk¦-ant-api03-‹u93›AA",
    "aws_id": "AK¦IA‹z16›",
    "google": "AI¦zaSy‹u33›",
    "google_client": "GOC¦SPX-‹u28›",
    "google_access": "ya¦29.a0‹u160›",
    "slack": "xo¦xb-‹d12›-‹d13›-‹a24›",
    "slack_user": "xo¦xp-‹d12›-‹d12›-‹d13›-‹h32›",
    "slack_app": "xa¦pp-1-A0‹z9›-‹d13›-‹h64›",
    "stripe": "sk¦_live_51‹a97›",
    "stripe_test": "sk¦_test_51‹a97›",
    "stripe_limited": "rk¦_live_51‹a97›",
    "whsec": "wh¦sec_‹a32›",
    "npm": "np¦m_‹a36›",
    "pypi": "py¦pi-AgEIcHlw¦aS5vcmc‹u150›",
    "hf": "h¦f_‹c34›",
    "sendgrid": "S¦G.‹u22›.‹u43›",
    "docker": "dckr¦_pat_‹u27›",
    "ocean": "do¦p_v1_‹h64›",
    "vault": "hv¦s.CAES‹u91›",
    "telegram": "‹d10›:A¦A‹u33›",
    "discord": "MT¦‹a24›.G‹u5›.‹u38›",
    "shopify": "shp¦at_‹h32›",
    "groq": "gs¦k_‹a52›",
    "openrouter": "sk¦-or-v1-‹h64›",
    "linear": "lin¦_api_‹a40›",
    "notion": "nt¦n_‹d11›‹a35›",
    "supabase": "sb¦p_‹h40›",
    "databricks": "da¦pi‹h32›",
    "grafana": "gl¦sa_‹a32›_‹h8›",
    "atlassian": "ATA¦TT3xFfGF0‹u171›=‹h8›",
    "terraform": "‹a14›.atlas¦v1.‹a67›",
    "age": "AGE-SECRET¦-KEY-1‹e58›",
    "jwt": make_jwt,
    "rsa": wrap("MIIEow¦IBAAKCAQEA‹b1572›"),
    "pkcs8": wrap("MIIEvQ¦IBADANBgkqhkiG9w0BAQEFAASC‹b1592›"),
    "escaped": wrap("MIIEvQ¦IBADANBgkqhkiG9w0BAQEFAASC‹b1592›", newline="\\n"),
    "ec": wrap("MHcC¦AQEEI‹b153›=="),
    "indented": wrap("MHcC¦AQEEI‹b153›==", newline="\n    "),
    "ed": "MC4CAQAw¦BQYDK2VwBCIEI‹b43›",
    "ssh": wrap("b3BlbnNzaC1r¦ZXktdjEAAAAA‹b320›", 70),
    "pgp": wrap("lQOYB‹b635›"),
    "basic": lambda rng: base64.b64encode(fill("deploy:‹a14›", rng).encode()).decode(),
    "uuid": lambda rng: str(uuid.UUID(int=rng.getrandbits(128), version=4)),
    "word": lambda rng: rng.choice(WORDS),
    "Word": lambda rng: rng.choice(WORDS).title(),
    "human": "‹Word›‹d4›!",
    "weak": "‹word›‹d2›",
    "phrase": "‹word›-‹word›-‹word›-‹word›",
    "strong": "‹a5›‹s1›‹a4›‹d1›‹s1›‹a4›",
    "quoted": "‹a6›%40‹a5›%23",
    "key32": "‹b43›=",
    "key64": "‹b86›==",
}


def make(name, rng):
    if name not in FORMATS:
        return "".join(rng.choices(ALPHABETS[name[0]], k=int(name[1:])))
    form = FORMATS[name]
    return form(rng) if callable(form) else fill(form, rng)


def fill(template, rng):
    return re.sub(r"‹(\w+)›", lambda m: make(m[1], rng), template.replace("¦", "").replace("⏎", "\n"))


def secrets(seed):
    """Return pairs of a text and the secret within it that must be removed."""
    rng, pairs = random.Random(seed), []
    for template in SECRETS.strip().splitlines():
        before, name, after = re.split("[«»]", template)
        value = make(name, rng)
        pairs.append((fill(before, rng) + value + fill(after, rng), value))
    return pairs


def lookalikes(seed):
    """Return texts that hold no secret."""
    rng = random.Random(seed)
    return [fill(template, rng) for template in LOOKALIKES.strip().splitlines()]


# 100 in issuers' formats, then 10 private keys, 18 URLs, 10 headers, 14 flags, 32 assignments and 16 in prose.
SECRETS = r"""
The release bot pushes with «ghp», which expires in March.
export GITHUB_TOKEN=«ghp»
git remote set-url origin https://«ghp»@github.com/acme/api.git
echo «ghp» | gh auth login --with-token
"env": {"GITHUB_PERSONAL_ACCESS_TOKEN": "«ghp»"}
gh = Github("«ghp»")
Use `«ghp»` to pull from ghcr.io.
github.com:⏎  user: mira⏎  oauth_token: «gho»
gh auth token printed «gho»
fatal: unable to access 'https://x-access-token:«ghs»@github.com/acme/web/': 403
Fine-grained PAT for the docs repo (read only): «ghpat»
GH_PAT="«ghpat»"
Renovate now runs as «ghpat».
curl -H "PRIVATE-TOKEN: «gitlab»" https://gitlab.example.com/api/v4/projects
Mirror job uses «gitlab» with the read_repository scope.
gitlab-runner register --non-interactive --token «runner»
OPENAI_API_KEY=«openai»
client = OpenAI(api_key="«openai»")
The user's OpenAI key is «openai». Use it for embeddings only.
llm:⏎  provider: openai⏎  key: «openai»
$env:OPENAI_API_KEY = '«openai»'
Switched the evals to «openai» after the quota ran out
openai.api_key = '«openai_old»'
The old notebook still has «openai_old» in cell 3.
export ANTHROPIC_API_KEY="«anthropic»"
const client = new Anthropic({ apiKey: '«anthropic»' });
Claude key for the staging workspace: «anthropic»
docker run -e ANTHROPIC_API_KEY=«anthropic» agent:latest
| Anthropic | «anthropic» | billing: platform |
本番のキーは«anthropic»です。
AWS_ACCESS_KEY_ID=«aws_id»
The backup user signs in with «aws_id» in eu-west-1.
[default]⏎aws_secret_access_key = «b40»⏎region = us-east-1
export AWS_SECRET_ACCESS_KEY=«b40»
{"SecretAccessKey": "«b40»", "Status": "Active"}
aws configure set aws_secret_access_key «b40» --profile ci
boto3.client("s3", aws_access_key_id="‹aws_id›", aws_secret_access_key="«b40»")
AWS_SESSION_TOKEN=IQoJb3JpZ2luX2Vj«b356»
Uploader credentials for AWS: ‹aws_id› / «b40»
GEMINI_API_KEY=«google»
GET https://maps.googleapis.com/maps/api/geocode/json?address=Oslo&key=«google»
genai.configure(api_key="«google»")
The YouTube importer needs «google» (10k units a day).
{"web": {"project_id": "acme-sso", "client_secret": "«google_client»"}}
Google sign-in works again with «google_client»
gcloud auth print-access-token⏎«google_access»
SLACK_BOT_TOKEN=«slack»
slack = WebClient(token="«slack»")
Standup bot posts to #eng as «slack».
Exporting DMs takes the user one, «slack_user»
SocketModeHandler(app, "«slack_app»").start()
Alerts go to https://hooks.sl¦ack.com/services/T0‹z9›/B0‹z9›/«a24»
slack_configs:⏎  - api_url: https://hooks.sl¦ack.com/services/T0‹z8›/B0‹z8›/«a24»
STRIPE_SECRET_KEY=«stripe»
const stripe = require('stripe')('«stripe»');
curl https://api.stripe.com/v1/charges -u «stripe_test»:
For checkout tests use «stripe_test» and any future date.
Finance's export runs on «stripe_limited»
Ready! Your webhook signing secret is «whsec» (^C to quit)
STRIPE_WEBHOOK_SECRET='«whsec»'
//npm.corp.test/:_auth¦Token=«npm»
Publishing @acme/ui needs «npm», which skips 2FA.
[pypi]⏎username = __token__⏎pass¦word = «pypi»
uv publish --token «pypi»
huggingface-cli login --token «hf»
AutoModel.from_pretrained(name, token="«hf»")
Gated weights download fine with «hf».
SENDGRID_API_KEY: «sendgrid»
sgMail.setApiKey("«sendgrid»")
TWILIO_AUTH_TOKEN=«h32»
docker login -u acmeci -p «docker»
Docker Hub rate limit went away with «docker»
doctl auth init -t «ocean»
vault login «vault»
https://api.telegram.org/bot«telegram»/getUpdates returns 409 while the webhook is set
BotFather gave us «telegram» for the alerts bot.
client.login("«discord»");
Build results: https://discord.com/api/web¦hooks/‹d19›/«u68»
X-Shopify-Access-Token: «shopify»
GROQ_API_KEY=«groq»
Fallback models go through OpenRouter («openrouter»).
Linear sync: «linear», team ENG
notion = Client(auth="«notion»")
SUPABASE_ACCESS_TOKEN=«supabase» supabase db push
SUPABASE_SERVICE_ROLE_KEY=«jwt»
Reproduce the 403 with «jwt» against /v2/orders.
localStorage.setItem("session", "«jwt»")
jwt.exceptions.InvalidSignatureError while decoding «jwt»
[DEFAULT]⏎host = https://dbc-‹h8›.cloud.databricks.com⏎token = «databricks»
Dashboards are provisioned by «grafana»
jira = JIRA(server, basic_auth=("mira@example.com", "«atlassian»"))
credentials "app.terraform.io" {⏎  token = "«terraform»"⏎}
DefaultEndpointsProtocol=https;AccountName=acmelogs;Account¦Key=«key64»;EndpointSuffix=core.windows.net
AZURE_CLIENT_SECRET=«u40»
AZURE_OPENAI_API_KEY="«h32»"
CLOUDFLARE_API_TOKEN=«u40»
DD_API_KEY=«h32» DD_SITE=datadoghq.eu ./install_agent.sh
HEROKU_API_KEY=«uuid»
vercel deploy --prod --token «a24»
MAILGUN_KEY=ke¦y-«h32»
-----BEGIN RSA PRI¦VATE KEY-----⏎«rsa»⏎-----END RSA PRI¦VATE KEY-----
Deploy key:⏎-----BEGIN OPENSSH PRI¦VATE KEY-----⏎«ssh»⏎-----END OPENSSH PRI¦VATE KEY-----
{"private_key": "-----BEGIN PRI¦VATE KEY-----\n«escaped»\n-----END PRI¦VATE KEY-----\n"}
tls:⏎  key: |⏎    -----BEGIN EC PRI¦VATE KEY-----⏎    «indented»⏎    -----END EC PRI¦VATE KEY-----
-----BEGIN PGP PRI¦VATE KEY BLOCK-----⏎⏎«pgp»⏎-----END PGP PRI¦VATE KEY BLOCK-----
$ head -n 6 id_ed25519⏎-----BEGIN OPENSSH PRI¦VATE KEY-----⏎«ssh»
SIGNING_PEM="-----BEGIN PRI¦VATE KEY----- «ed» -----END PRI¦VATE KEY-----"
sops decrypts with «age»
[Interface]⏎Private¦Key = «key32»⏎Address = 10.8.0.2/32
Deployer wallet for hardhat: PRIVATE_KEY=0x«h64»
DATABASE_URL=postgres:¦//app:«a20»@db.internal:5432/app
Staging is postgresql:¦//readonly:«weak»@staging-db.acme.dev/orders, through the VPN.
create_engine("mysql+pymysql:¦//etl:«quoted»@10.0.4.12/warehouse")
mongoose.connect('mongodb+srv:¦//admin:«a16»@cluster0.‹l5›.mongodb.net/shop')
REDIS_URL=redis:¦//:«h32»@cache:6379/0
broker_url: amqps:¦//celery:«u24»@mq.acme.dev/jobs
pip install --index-url https:¦//ci:«a18»@packages.acme.dev/simple acme-core
export HTTPS_PROXY=http:¦//jdoe:«human»@proxy.corp:3128
jdbc:postgresql://db:5432/billing?user=billing&pass¦word=«a14»&ssl=true
Server=tcp:sql.acme.dev,1433;Database=crm;User Id=sa;Pass¦word=«strong»;Encrypt=True
could not connect to "postgres:¦//grafana:«phrase»@pg-2/metrics": timeout expired
The vendor drops files at sftp:¦//acme:«a12»@files.vendor.net/outbox
MAILER_DSN=smtp:¦//noreply%40acme.dev:«l16»@mail.acme.dev:587
sql.Open("mysql", "root:«a15»@tcp(127.0.0.1:3306)/inventory")
psql "host=10.2.0.5 dbname=app user=app pass¦word=«weak» sslmode=require"
The feed is at https://data.vendor.net/v1/rates?base=EUR&api_key=«a32»
https://acme.blob.core.windows.net/dumps/db.bak?sp=r&sv=2022-11-02&sr=b&sig=«a43»%3D
Driver={ODBC Driver 18 for SQL Server};Server=erp;UID=report;PWD=«human»
curl -H "Authorization: Bearer «a40»" https://api.acme.dev/v1/me
Authorization: Basic «basic»
curl -H 'X-API-Key: «h40»' localhost:8080/admin/reindex
headers = {"Authorization": "Token «h40»"}
Cookie: sessionid=«l32»; theme=dark
fetch(url, { headers: { "x-api-key": "«uuid»" } })
> GET /v3/servers HTTP/1.1⏎> X-Auth-Token: «u48»⏎< HTTP/1.1 200 OK
proxy_set_header Authorization "Bearer «u36»";
Ocp-Apim-Subscription-Key: «h32»
req.Header.Set("Authorization", "Bearer «h64»")
mysql -h db1 -u root -p«a14» shop
curl -u admin:«human» https://search.acme.dev:9200/_cat/indices
sshpass -p '«strong»' ssh pi@192.168.1.40
redis-cli -h cache-1 -a «a24» info memory
mongosh --username ops --pass¦word «a16»
helm install db bitnami/postgresql --set auth.postgresPass¦word=«a18»
kubectl create secret generic db --from-literal=pass¦word='«strong»'
PGPASS¦WORD=«weak» pg_dump -h prod-db -U backup app > app.sql
keytool -list -keystore release.jks -storepass «a12»
./ingest --api-key=«a32» --batch 500
az login --service-principal -u ‹uuid› -p «u34» --tenant ‹uuid›
openssl pkcs12 -in client.p12 -passin pass:«weak» -nodes
kubeadm join 10.0.0.4:6443 --token ‹l6›.«l16»
java -Dspring.datasource.pass¦word=«a16» -jar app.jar
pass¦word=«weak»
DB_PASS¦WORD=«strong»
environment:⏎  POSTGRES_PASS¦WORD: «a16»⏎  POSTGRES_DB: app
{"username": "qa@acme.dev", "pass¦word": "«human»"}
SECRET_KEY = "«u50»"
JWT_SECRET=«h64»
NEXTAUTH_SECRET="«key32»"
const apiKey = '«a32»';
private static final String PASS¦WORD = "«strong»";
spring.mail.pass¦word=«l16»
<server><id>nexus</id><username>ci</username><pass¦word>«a16»</pass¦word></server>
client_id: ‹uuid›⏎client_secret: «a40»
CREATE ROLE reporting LOGIN PASS¦WORD '«a18»';
CREATE USER 'wp'@'%' IDENTIFIED BY '«strong»';
define('DB_PASS¦WORD', '«a20»');
machine git.acme.dev login mira pass¦word «a20»
requirepass «h40»
SMTP_PASS=«phrase»
kind: Secret⏎data:⏎  pass¦word: «basic»
master_pass¦word = "«strong»" # move to tfvars
{"refresh_token": "«u64»", "expires_in": 3600}
ansible_become_pass: «human»
os.environ["WANDB_API_KEY"] = "«h40»"
ENV ADMIN_TOKEN «a32»
APP_KEY=base64:«key32»
secret_key_base: «h128»
conn = psycopg2.connect(host="db", user="etl", pass¦word="«phrase»")
- name: RABBITMQ_PASS¦WORD⏎  value: "«a16»"
ENCRYPTION_KEY=«h64»
'passwd' => '«weak»',
webhookSecret := "«a28»"
{"auths": {"registry.acme.dev": {"auth": "«basic»"}}}
The staging admin password is «human».
Log in to Grafana as admin with password «a14»
Office wifi password: «phrase»
I reset the root password to «strong» after the migration.
The passphrase for the signing key is "«phrase»".
Test account: qa@acme.dev, pw «weak»
Jenkins credentials are admin / «human»
Mira said the password for the replica is `«a16»`, same as the primary.
Our API key for the weather service is «h32».
Use «human» as the password when the VPN asks.
The sudo password on the build box is «weak»
**Password:** «strong»
Changed the keystore password, it's now «a12».
The internal metrics endpoint takes the token «a36».
Router login is admin, password '«human»', on port 8443.
Das Passwort für die Testdatenbank ist «human»
"""

# Identifiers and digests, public keys, placeholders, references, code, settings, errors and prose.
LOOKALIKES = r"""
The regression came in with ‹h40›.
git cherry-pick ‹h7› ‹h7›
commit ‹h40›⏎Author: Mira <mira@example.com>⏎⏎    Refresh the token before it expires
uses: actions/checkout@‹h40› # v4
FROM python:3.12-slim@sha256:‹h64›
"integrity": "sha512-‹key64›"
golang.org/x/oauth2 v0.21.0 h1:‹key32›
checksum = "‹h64›"
tokenizers==0.19.1 --hash=sha256:‹h64›
‹h32›  backup-2025-03.tar.gz
ETag: "‹h32›"
Request ‹uuid› timed out in the auth service.
AZURE_TENANT_ID=‹uuid›
client_id: ‹uuid›
Idempotency-Key: ‹uuid›
traceparent: 00-‹h32›-‹h16›-01
{"_id": ObjectId("‹h24›"), "status": "paid"}
Customer cus_‹a14› was charged twice, see pi_3‹a23›.
STRIPE_PRICE_ID=price_1‹a23›
Instance i-0‹h16› runs ami-0‹h16›.
kms_key_id = "arn:aws:kms:eu-west-1:‹d12›:key/‹uuid›"
secret_arn: arn:aws:secretsmanager:us-east-1:‹d12›:secret:prod/db-‹a6›
cache key: deps-linux-‹h64›
Pod token-service-‹h10›-‹l5› was OOMKilled.
The spec is at https://docs.google.com/document/d/1‹u43›/edit
Transaction 0x‹h64› reverted.
The treasury contract is 0x‹h40›.
/nix/store/‹l32›-openssl-3.0.13/bin/openssl
Bundle dist/assets/password-reset-‹u8›.js is 48 kB.
{"id": "chatcmpl-‹a29›", "usage": {"total_tokens": 1832}}
tool_use_id toolu_01‹a22› had no matching result
Superseded by mem_‹h32›.
revision = "‹h12›"  # add password_changed_at
<script src="/app.js" integrity="sha384-‹b64›"></script>
background: url(data:image/png;base64,iVBORw0KGgo‹b120›)
Container ‹h64› exited with 137
Sentry event ‹h32› shows the login crash.
Merkle root at size 4096: ‹key32›
ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI‹b43› mira@laptop
Add to authorized_keys: ssh-rsa AAAAB3NzaC1yc2EAAAADAQABAAABAQ‹b342› ci
ED25519 key fingerprint is SHA256:‹b43›.
-----BEGIN PUBLIC KEY-----⏎MCowBQYDK2VwAyEA‹b43›=⏎-----END PUBLIC KEY-----
-----BEGIN CERTIFICATE-----⏎MIIB‹b60›⏎‹b64›⏎‹b64›⏎-----END CERTIFICATE-----
[Peer]⏎PublicKey = ‹key32›⏎AllowedIPs = 10.8.0.0/24
gpg --recv-keys ‹h40›
git config user.signingkey ‹h16›
{"kty": "EC", "crv": "P-256", "kid": "‹h16›", "x": "‹u43›", "y": "‹u43›"}
NEXT_PUBLIC_STRIPE_PUBLISHABLE_KEY=pk¦_live_51‹a97›
GOOGLE_CLIENT_ID=‹d12›-‹l32›.apps.googleusercontent.com
<div class="g-recaptcha" data-sitekey="6L‹u38›"></div>
VAPID_PUBLIC_KEY=B‹u86›
Newtonsoft.Json, Version=13.0.0.0, PublicKeyToken=‹h16›
OPENAI_API_KEY=your-api-key-here
export GITHUB_TOKEN=<your token>
ANTHROPIC_API_KEY=sk-ant-...
Set it to something like gh¦p_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx
password: ********
DATABASE_URL=postgres://USER:PASSWORD@HOST:5432/DBNAME
mongodb+srv://<username>:<password>@cluster0.example.net/
curl -H "Authorization: Bearer YOUR_ACCESS_TOKEN" https://api.example.com
{"api_key": "[REDACTED]", "model": "small"}
The AWS docs use AK¦IAIOSFODNN7EXAMPLE in every sample.
SECRET_KEY=changeme  # in .env.example
SMTP_PASSWORD=⏎SMTP_PORT=587
client_secret = "REPLACE_ME"
Connecting to postgresql://app:***@db:5432/app
SLACK_BOT_TOKEN=xoxb-your-bot-token
STRIPE_KEY=sk¦_test_XXXXXXXXXXXXXXXXXXXXXXXX
usage: sync [--user USER] [--password PASSWORD] [--token TOKEN]
token: TODO
{"password": "", "remember": true}
Authorization: Basic base64(user:password)
The URL has the form redis://[:password@]host[:port][/db]
db_password = (sensitive value)
GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}
POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?required}
curl -H "Authorization: Bearer $API_TOKEN" "$URL"
postgres://app:${DB_PASSWORD}@db/app
password: "{{ vault_db_password }}"
api_key = os.environ["OPENAI_API_KEY"]
const secret = process.env.JWT_SECRET;
password = var.db_master_password
export TOKEN=$(gcloud auth print-access-token)
password: <%= ENV["DATABASE_PASSWORD"] %>
STRIPE_SECRET_KEY=op://Engineering/Stripe/credential
POSTGRES_PASSWORD_FILE=/run/secrets/db_password
secretKeyRef:⏎  name: db-credentials⏎  key: password
echo "$CR_PAT" | docker login ghcr.io -u mira --password-stdin
set API_KEY=%DEPLOY_API_KEY%
url = f"mysql://{user}:{password}@{host}/{name}"
GOOGLE_APPLICATION_CREDENTIALS=/etc/gcp/uploader-2024.json
private_key: ~/.ssh/id_ed25519
existingSecret: grafana-admin-v2
secretName: api-tls-2025
git clone https://oauth2:$CI_JOB_TOKEN@gitlab.example.com/acme/lib.git
mysql -u root -p shop < dump.sql
api_key_env: MISTRAL_API_KEY
password: !secret mqtt_password
docker build --secret id=npmrc,src=.npmrc .
password = getpass.getpass("Password: ")
def login(username: str, password: str) -> Token:
token = jwt.encode(claims, key, algorithm="HS256")
interface Credentials { apiKey: string; password?: string }
self.access_token = access_token
user = authenticate(username=username, password=password)
password = models.CharField(max_length=128)
const [password, setPassword] = useState("");
<input type="password" name="password" autocomplete="current-password">
if token == "EOF": break
secret = secrets.token_urlsafe(32)
Password string `json:"password" validate:"required,min=12"`
let token: Option<String> = None;
password_hash VARCHAR(255) NOT NULL,
UPDATE users SET password = $1 WHERE id = $2
headers["Authorization"] = "Bearer " + accessToken
password: z.string().min(12),
tokenizer.pad_token = tokenizer.eos_token
eos_token: "<|endoftext|>"
PASSWORD_RE = re.compile(r"^(?=.*\d).{12,}$")
"password": "Password", "forgotPassword": "Forgot your password?"
const TOKEN_KEY = "auth_token";
private_key = Ed25519PrivateKey.generate()
await client.SendAsync(request, cancellationToken: stoppingToken);
from huggingface_hub import hf_hub_download, hf_hub_url
test_expired_refresh_token_returns_401_and_clears_cookie is flaky
apiKey: config.providers.openai.apiKey,
grep -rE 'ghp_[A-Za-z0-9]{36}' .
fetch("/api/me", { credentials: "same-origin" })
token = tokens[i + 1]
ACCESS_TOKEN_EXPIRE_MINUTES=30
refresh_token_ttl: 1209600
max_tokens=4096
PASSWORD_MIN_LENGTH = 12
PasswordAuthentication no
password_encryption = scram-sha-256
{"token_type": "Bearer", "expires_in": 3600, "scope": "read"}
token_endpoint: https://login.example.com/oauth2/v2.0/token
permissions:⏎  id-token: write⏎  contents: read
automountServiceAccountToken: false
PASSWORD_HASHER=argon2id
secret_rotation_period = "2160h"
API_KEY_HEADER=X-Api-Key
tokenizer: cl100k_base
grant_type=client_credentials&scope=orders.read
partition_key = "tenant_id#created_at"
secrets: inherit
"jsonwebtoken": "^9.0.2", "js-tokens": "4.0.0"
token_endpoint_auth_method: client_secret_basic
credential.helper=osxkeychain
PWD=/home/mira/src/api
deploy ALL=(ALL) NOPASSWD: /usr/bin/systemctl
Access-Control-Allow-Headers: Authorization, X-Api-Key
DATABASE_URL=postgres://app@localhost:5432/app_dev
ssh://git@git.example.com:2222/acme/api.git
docker run -p 8080:80 -u 1000:1000 nginx
mkdir -p build/secrets && ssh -p 2222 deploy@bastion
http://localhost:5173/@vite/client returns 404 behind the proxy
FATAL: password authentication failed for user "app"
Access denied for user 'root'@'localhost' (using password: YES)
SyntaxError: Unexpected token '<' at position 0
WWW-Authenticate: Bearer realm="api", error="invalid_token"
Error: invalid token: signature verification failed
KeyError: 'AWS_SECRET_ACCESS_KEY'
{"errors": {"password": "must be at least 12 characters"}}
Incorrect API key provided: sk-proj-********************‹a4›.
sudo: a password is required
Error from server (NotFound): secrets "registry-pull-2" not found
Load key "id_rsa": invalid format. It must start with BEGIN OPENSSH PRI¦VATE KEY.
Tests: pass=412 fail=0 skip=3
The database password is stored in 1Password, in the Platform vault.
The password is rotated every 90 days.
Passwords are hashed with bcrypt at cost 12.
The API key is required for every route but /health.
GitHub classic tokens start with ghp_ and fine-grained ones with github_pat_.
Never commit secrets; gitleaks runs before each commit.
Bearer tokens expire after 15 minutes, so refresh first.
We dropped Basic authentication in v3.2.
The token is base64url-encoded JSON with a signature.
Password reset emails go through the low-priority queue.
Ask Mira for the staging password.
The secret is mounted at /var/run/secrets/app.
Token budget: 200k for the planner, 32k for each worker.
Password policy: 14 characters, no forced rotation.
The leaked token was revoked on 2025-03-14.
Fixed the token refresh race in ‹h40›
The private key never leaves the HSM.
Secret scanning: enabled for all repositories.
The admin password is different on each environment.
Design token color-surface-raised-200 replaces the old grey.
Branch task-1842-rotate-service-account-keys-quarterly is ready.
The spinner uses the class sk-fading-circle-container-large.
Use sk-ssh-ed25519@openssh.com keys for the bastion.
ASIAPACIFIC is the sales region's code in the CRM.
npm_config_registry overrides the value in .npmrc.
The password is case-sensitive but the user name is not.
Auth: OAuth2 with PKCE, tokens kept in httpOnly cookies.
Das Passwort steht im Tresor des Teams.
The root password was changed in INC-20417.
Key decision: tokens stay opaque, so no JWTs.
The next page comes from pageInfo.endCursor, last seen as Y3Vyc29yOnYyOpHO‹a8›
"""
