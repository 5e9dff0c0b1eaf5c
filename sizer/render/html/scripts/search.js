// What a search means. A word can be read in several ways, and each has a total of its own.

/**
 * @typedef {{way: string, word: string, leaves: Leaf[]}} Term One word, read in one way.
 *
 * @typedef {{leaves: Leaf[], excerpts: Excerpt[]}} Searched
 *
 * @typedef {object} Reading
 * @property {string} query The text that asks for just this reading.
 * @property {Term[]} terms
 * @property {Leaf[]} leaves
 */

export const WHOLE_NAMES = ["crate", "section", "file", "symbol"];
const LINE = /:\d+$/;
const PREFIXED = /^(is|crate|library|section|file|symbol|inlined|line|named|like|text):(?!:)(.*)$/s;

/** Cargo writes esp-hal for the crate that symbols spell esp_hal. @param {string} text */
const searchable = (text) => text.toLowerCase().replaceAll("-", "_");

/**
 * Whether a whole text fits a pattern with * and ?, in time that a long pattern cannot blow up.
 * @type {(pattern: string, text: string) => boolean}
 */
function fits(pattern, text) {
  let [p, t, star, resume] = [0, 0, -1, 0];
  while (t < text.length) {
    if (pattern[p] === "*") [star, resume] = [p++, t];
    else if (pattern[p] === "?" || pattern[p] === text[t]) [p, t] = [p + 1, t + 1];
    else if (star >= 0) [p, t] = [star + 1, ++resume];
    else return false;
  }
  return /^\**$/.test(pattern.slice(p));
}

/** @param {string} name */
const identifiersOf = (name) => name.match(/\w+/g) ?? [];

/**
 * Whether a name can be shortened to these identifiers: it has them in this order, and ends so.
 * @type {(name: string, wanted: string[]) => boolean}
 */
function shortensTo(name, wanted) {
  const all = identifiersOf(name);
  const found = all.reduce((count, each) => (each === wanted[count] ? count + 1 : count), 0);
  return found === wanted.length && all.at(-1) === wanted.at(-1);
}

/** Names repeat, so each is tested once. @param {(name: string) => boolean} test */
function remembering(test) {
  /** @type {Map<string, boolean>} */
  const known = new Map();
  return (name = "") => {
    const result = known.get(name) ?? test(searchable(name));
    known.set(name, result);
    return result;
  };
}

/** @type {(leaves: Leaf[], test: (symbol: ProgramSymbol) => boolean) => Leaf[]} */
function ofSymbols(leaves, test) {
  const found = new Set([...new Set(leaves.map((leaf) => leaf.symbol))].filter(test));
  return leaves.filter((leaf) => found.has(leaf.symbol));
}

/** @type {(among: Searched, way: string, word: string) => Leaf[]} */
function matching({ leaves, excerpts }, way, word) {
  const wanted = searchable(word);
  if (way === "is") {
    const isTag = remembering((tag) => tag === wanted);
    return leaves.filter((leaf) => leaf.tags.some((tag) => isTag(tag)));
  }
  if (way === "text") {
    const has = remembering((name) => name.includes(wanted));
    return leaves.filter(
      ({ names, symbol }) =>
        has(symbol.label) ||
        has(names.symbol) ||
        has(names.crate) ||
        has(names.file) ||
        has(names.field),
    );
  }
  // The page cuts a long name with "…", so that stands for any text.
  const pattern = wanted.replaceAll("…", "*");
  const isWild = /[*?]/.test(pattern);
  const is = remembering((name) => name === wanted || (isWild && fits(pattern, name)));
  /** @param {string} separator */
  const endsSo = (separator) =>
    remembering((name) => is(name) || name.endsWith(`${separator}${wanted}`));
  if (way === "symbol") {
    return leaves.filter(
      ({ names, symbol }) => is(names.symbol) || is(symbol.label) || is(symbol.identity),
    );
  }
  if (way === "inlined") {
    const isFunction = endsSo("::");
    return ofSymbols(leaves, ({ inlined }) => inlined.some((name) => isFunction(name)));
  }
  if (way === "like") {
    const identifiers = identifiersOf(wanted);
    const isLike = remembering((name) => shortensTo(name, identifiers));
    return ofSymbols(leaves, ({ label, inlined }) => [label, ...inlined].some((n) => isLike(n)));
  }
  if (way === "named") {
    const excerpt = excerpts.find(({ name }) => searchable(name) === wanted);
    if (excerpt?.kind !== "account") return excerpt?.leaves ?? [];
    // A slice of the account has no sizes, only a change. The symbols around it have both.
    const symbols = new Set(excerpt.leaves.map((leaf) => leaf.host ?? leaf.symbol));
    return leaves.filter((leaf) => symbols.has(leaf.symbol));
  }
  // A file goes by its path, or by the end of it.
  const isPath = endsSo("/");
  if (way === "line") {
    return LINE.test(word) ? ofSymbols(leaves, ({ lines }) => lines.some((at) => isPath(at))) : [];
  }
  if (way !== "file") return leaves.filter((leaf) => is(leaf.names[way]));
  const isFile = remembering((path) => isPath(path) || is(path.slice(path.lastIndexOf("/") + 1)));
  const owned = leaves.filter((leaf) => isFile(leaf.names.file));
  return owned.length ? owned : leaves.filter((leaf) => isFile(leaf.names.source));
}

/** @type {(among: Searched, way: string, word: string) => Reading} */
function readingOf(among, way, word) {
  const found = matching(among, way, word);
  return { query: `${way}:${word}`, terms: [{ way, word, leaves: found }], leaves: found };
}

/** @type {(among: Searched, ways: string[], word: string) => Reading[]} */
const thatFind = (among, ways, word) =>
  ways.map((way) => readingOf(among, way, word)).filter((reading) => reading.leaves.length);

/**
 * The readings of one word that find something, strictest first. One with a prefix chooses.
 * @type {(among: Searched, term: string) => {chosen: Reading, all: Reading[]}}
 */
function readingsOf(among, term) {
  const [, way, word] = PREFIXED.exec(term) ?? ["", "", term];
  const exact = thatFind(among, ["is", ...WHOLE_NAMES, "line"], word);
  // Few of a library's lines are kept, but its files are.
  if (LINE.test(word)) exact.push(...thatFind(among, ["file"], word.replace(LINE, "")));
  // A bare word is more often part of a name than the name of an inlined function.
  const loose = thatFind(
    among,
    word.includes("::") ? ["inlined", "text"] : ["text", "inlined"],
    word,
  );
  // The links of other tabs mostly have the name of a symbol, a crate or a section.
  const isKnown = exact.length > 0 || loose.some(({ query }) => query.startsWith("inlined:"));
  const named = isKnown && way !== "named" ? [] : thatFind(among, ["named"], word);
  const found = [...exact, ...named, ...loose];
  // A long name is printed without its modules and traits.
  if (!found.length && word.includes("::")) found.push(...thatFind(among, ["like"], word));
  const crate = found.findIndex((reading) => reading.query === `crate:${word}`);
  if (crate >= 0 && !word.endsWith("*")) {
    const family = readingOf(among, "crate", `${word}*`);
    if (family.leaves.length > found[crate].leaves.length) found.splice(crate + 1, 0, family);
  }
  const asked = `${way === "library" ? "crate" : way}:${word}`;
  const chosen = way ? found.find((reading) => reading.query === asked) : found[0];
  return { chosen: chosen ?? { query: term, terms: [], leaves: [] }, all: found };
}

/**
 * Every word must hold, unless the whole text is one name.
 * @type {(leaves: Leaf[], text: string, excerpts: Excerpt[]) => {chosen: Reading, all: Reading[]}}
 */
export function search(leaves, text, excerpts) {
  const among = { leaves, excerpts };
  const query = text.trim();
  const words = query.split(/\s+/);
  if (words.length === 1 || /^(symbol|inlined|named|like|line):/.test(query))
    return readingsOf(among, query);
  const ways = ["symbol", "line", "inlined", "named", "file"];
  const [whole] = thatFind(among, query.includes(" as ") ? [...ways, "like"] : ways, query);
  if (whole) return { chosen: whole, all: [whole] };
  const readings = words.map((word) => readingsOf(among, word).chosen);
  const found = readings
    .map((reading) => new Set(reading.leaves))
    .reduce((left, kept) => left.filter((leaf) => kept.has(leaf)), leaves);
  const chosen = { query, terms: readings.flatMap((reading) => reading.terms), leaves: found };
  return { chosen, all: found.length ? [chosen] : [] };
}
