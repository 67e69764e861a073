// JSON, read strictly. JSON.parse keeps the last of two members with one name, rounds large numbers and
// hides how a number was spelled, so two readers could see different things in one signed file.

const MAX_LENGTH = 16 * 2 ** 20;
const MAX_ITEM_DEPTH = 32;
const MAX_ITEM_CONTAINERS = 100_000;
const MAX_MEMBERS = 100;
const ARRAYS = ["entries", "events", "erased"];

const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);
const isCount = (value) => Number.isSafeInteger(value) && value >= 0;

const SPACE = /[ \t\r\n]*/y;
const NUMBER = /-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?/y;
const WORDS = { t: true, f: false, n: null };

/**
 * Reads a bundle. Returns the value, and what is JSON but breaks a rule: `duplicates` of a member name,
 * and `nonCanonical` values, which have no canonical form. Throws InputError for what is not JSON, or is past a limit.
 * `step` is awaited after each item, so that a long file does not freeze the page.
 */
async function readJson(text, step = () => {}) {
  const [duplicates, nonCanonical, path] = [[], [], []];
  let [at, containers, headerLength] = [0, 0, 0];
  // The limits apply to each item of the three arrays, and to each other member's value.
  let itemLevel = 1;

  function refuse(what) {
    throw new InputError(`The file ${what} (at character ${at}). Pick a bundle or a proof that memseal wrote.`);
  }

  function addProblem(problems, text) {
    if (problems.length >= 100) return;
    const where = path.map((step) => (typeof step === "number" ? `[${step}]` : `.${step}`)).join("").slice(1);
    problems.push({ where: where.slice(0, 200) || "The bundle", text });
  }

  function peek() {
    SPACE.lastIndex = at;
    SPACE.test(text);
    if (SPACE.lastIndex - at > MAX_LENGTH) throw tooLarge("The file has more than 16 MiB of white space in a row");
    return text[(at = SPACE.lastIndex)];
  }

  function expect(mark) {
    if (peek() !== mark) refuse("is not JSON");
    at++;
  }

  function string() {
    expect('"');
    const start = at - 1;
    for (let escaped = true; escaped; ) {
      const quote = text.indexOf('"', at);
      if (quote < 0) refuse("ends inside a string");
      let slashes = 0;
      while (text[quote - slashes - 1] === "\\") slashes++;
      [at, escaped] = [quote + 1, slashes % 2 === 1];
    }
    let value;
    try {
      value = JSON.parse(text.slice(start, at));
    } catch {
      refuse("is not JSON");
    }
    if (!value.isWellFormed()) addProblem(nonCanonical, "A string is not valid Unicode.");
    return value;
  }

  function number() {
    NUMBER.lastIndex = at;
    const [literal] = NUMBER.exec(text) ?? refuse("is not JSON");
    at += literal.length;
    const value = Number(literal);
    const plain = Number.isSafeInteger(value) && String(value) === literal;
    if (!plain) addProblem(nonCanonical, "A number is not a plain integer below 2^53.");
    return value;
  }

  /** Steps into an array or object, or past one of its parts, and returns whether a part follows. */
  function advance(close, isFirst) {
    if (isFirst) at++;
    const isLast = peek() === close;
    if (isLast || !isFirst) expect(isLast ? close : ",");
    return !isLast;
  }

  function memberName(members) {
    const name = string();
    expect(":");
    if (name in members) addProblem(duplicates, `The member name ${JSON.stringify(name.slice(0, 80))} is repeated.`);
    if (!/^[\0-\x7f]*$/.test(name)) addProblem(nonCanonical, "A member name is not ASCII.");
    return name;
  }

  function child(place) {
    path.push(place);
    peek();
    const found = path.length === itemLevel ? item() : value();
    path.pop();
    return found;
  }

  async function longArray(name) {
    const items = [];
    itemLevel = path.push(name) + 1;
    for (let more = advance("]", true); more; more = advance("]")) {
      items.push(child(items.length));
      await step("Reading", at, text.length);
    }
    path.pop();
    itemLevel = 1;
    return items;
  }

  async function outerObject() {
    const members = Object.create(null);
    for (let more = advance("}", true); more; more = advance("}")) {
      const name = memberName(members);
      members[name] = ARRAYS.includes(name) && peek() === "[" ? await longArray(name) : child(name);
      if (Object.keys(members).length > MAX_MEMBERS) throw tooLarge("The file has more than 100 members");
    }
    return members;
  }

  function item() {
    const start = at;
    containers = 0;
    const found = value();
    const long = (at - start) * 3 > MAX_LENGTH && utf8(text.slice(start, at)).length > MAX_LENGTH;
    if (long) throw tooLarge("An item of the file has more than 16 MiB");
    if (itemLevel === 1 && (headerLength += at - start) > MAX_LENGTH) throw tooLarge("The file's header has more than 16 MiB");
    return found;
  }

  function value() {
    const mark = peek();
    if (mark === '"') return string();
    if (mark in WORDS) {
      const word = String(WORDS[mark]);
      if (!text.startsWith(word, at)) refuse("is not JSON");
      at += word.length;
      return WORDS[mark];
    }
    if (mark !== "[" && mark !== "{") return number();
    if (path.length - itemLevel >= MAX_ITEM_DEPTH) throw tooLarge("The file is nested more than 32 deep");
    if (path.length >= itemLevel && ++containers > MAX_ITEM_CONTAINERS) {
      throw tooLarge("An item of the file has more than 100,000 arrays and objects");
    }
    if (mark === "[") {
      const items = [];
      for (let more = advance("]", true); more; more = advance("]")) items.push(child(items.length));
      return items;
    }
    // With no prototype, a member named __proto__ or constructor is a member like any other.
    const members = Object.create(null);
    for (let more = advance("}", true); more; more = advance("}")) {
      const name = memberName(members);
      members[name] = child(name);
    }
    return members;
  }

  const document = peek() === "{" ? await outerObject() : value();
  if (peek() !== undefined) refuse("continues after the end of its JSON");
  return { document, duplicates, nonCanonical };
}

/** RFC 8785. JavaScript's own string order, and its serialisation of strings and numbers, are the ones that it names. */
function canonical(value) {
  if (Array.isArray(value)) return `[${value.map(canonical).join(",")}]`;
  if (!isObject(value)) return JSON.stringify(value);
  return `{${Object.keys(value).sort().map((name) => `${JSON.stringify(name)}:${canonical(value[name])}`).join(",")}}`;
}
