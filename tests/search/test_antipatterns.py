# Each antipattern, and a task in other words that shares its key terms. Model-labelled.
CASES = {
    "Never force push to the main branch": "I'm about to push my rebased work to main with --force",
    "Do not build SQL queries by joining strings": "write a function that assembles an SQL query from the form",
    "Avoid floats for currency amounts": "store the invoice amount and its currency in the orders table",
    "Do not run migrations without a database backup": "apply the pending migration to the production database",
    "Never commit API keys to the repository": "put the Stripe API key in the settings and commit it",
    "Avoid catching bare exceptions in workers": "handle exceptions that the queue worker raises",
    "Do not use sleep to wait in browser tests": "the browser test for checkout is flaky",
    "Never edit generated protobuf files by hand": "add a field to the generated protobuf class",
    "Avoid the latest tag for Docker base images": "choose a base image for our new Dockerfile",
    "Do not deploy on Friday afternoons": "It's Friday, deploying the hotfix now",
    "Never log passwords or session tokens": "add debug logging around the session token refresh",
    "Avoid mutable default arguments in Python": "give this Python function a default list of plugins",
    "Do not parse HTML with regular expressions": "extract links by parsing the HTML page",
    "Never store timestamps in local time": "add a created timestamp column and store it",
    "Avoid N+1 queries when loading ORM relations": "load each author's posts through the ORM",
    "Do not disable TLS certificate verification": "curl fails on a self-signed TLS certificate",
    "Never retry payments without an idempotency key": "retry the payment when the gateway times out",
    "Avoid blocking calls inside the event loop": "read a big file from within the asyncio event loop",
    "Do not use array index as a React key": "render this array as a list in React",
    "Never run rm -rf with an unquoted variable": "clean the build folder with rm -rf $DIR",
    "Avoid wildcard CORS origins with credentials": "allow the frontend's origin in our CORS settings",
    "Do not cache responses that hold personal data": "put a CDN cache in front of the profile responses",
    "Never apply Terraform without reading the plan": "terraform apply for the staging network",
    "Avoid offset pagination on large tables": "paginate the audit table",
    "Do not hash passwords with MD5": "pick a hashing scheme for user passwords",
    "Never call getUserId before the session is loaded": "fetch the user id in the middleware",
    "Avoid upgrading all dependencies at once": "upgrade our npm dependencies",
    "Do not send email inside a database transaction": "send a welcome email after signup",
    "Never unpickle data from untrusted sources": "unpickle the upload",
    "Avoid fixed pixel heights for text containers": "set the height of the card's text box",
}
UNRELATED = [
    "bake a chocolate cake for the party",
    "What should I do about this?",
    "write a poem on the sea and make it rhyme",
    "never use the old one, always check first",
    "plan a holiday in Portugal with the children",
    "find the main character's name in that novel",
    "buy a new oak table and six chairs for the kitchen",
    "Change the text on the landing page",
    "Add a feature to show the time zone",
    "",
    "?!",
]


def applying(ledger, task):
    return [entry["content"] for entry in ledger.check_antipatterns(task)["entries"]]


def test_each_task_finds_its_antipattern_first_among_thirty_and_an_unrelated_one_finds_none(ledger):
    for text in CASES:
        ledger.create_antipattern(content=text)
    assert [task for text, task in CASES.items() if applying(ledger, task)[:1] != [text]] == []
    assert [task for task in UNRELATED if applying(ledger, task)] == []


def test_one_text_is_ranked_like_any_other(ledger):
    text, task = next(iter(CASES.items()))
    assert applying(ledger, task) == []
    ledger.create_antipattern(content=text)
    assert applying(ledger, task) == [text]
    assert [task for task in UNRELATED if applying(ledger, task)] == []


def test_a_key_term_late_in_a_long_task_counts(ledger):
    ledger.create_antipattern(content="Do not hash passwords with MD5")
    assert applying(ledger, " ".join(f"step{number}" for number in range(3000)) + " then hash the passwords")


def test_this_projects_rule_applies_and_not_anothers(machine):
    ledger, rule = (
        machine(project="events"),
        "Never use ALTER TABLE DELETE on the events table; it rewrites all rows",
    )
    ledger.create_antipattern(content=rule)
    ledger.create_antipattern(content="Never delete a user's uploads without asking", project="photos")
    assert applying(ledger, "delete a user's rows for GDPR") == [rule]


def test_one_shared_word_is_enough_if_it_is_the_action_that_the_rule_forbids(ledger):
    cases = {
        "Never run ALTER TABLE DELETE on ClickHouse; it rewrites whole parts": "delete a user's rows for GDPR",
        "Never commit .env files": "commit my changes",
        "Never deploy on Fridays": "deploy the new checkout service to production",
    }
    for text in cases:
        ledger.create_antipattern(content=text)
    assert [applying(ledger, task) for task in cases.values()] == [[text] for text in cases]
    assert [task for task in UNRELATED if applying(ledger, task)] == []
