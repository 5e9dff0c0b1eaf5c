// What a search means. A word can be read in several ways, and each has a total of its own.

/**
 * @typedef {{way: string, word: string, leaves: Leaf[]}} Term One word, read in one way.
 *
 * @typedef {object} Reading
 * @property {string} query The text that asks for just this reading.
 * @property {Term[]} terms
 * @property {Leaf[]} leaves
 */

export const WHOLE_NAMES = ["crate", "section", "file", "symbol"];
const PREFIXED = /^(is|crate|library|section|file|symbol|text):(?!:)(.*)$/s;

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

/** @type {(leaves: Leaf[], way: string, word: string) => Leaf[]} */
function matching(leaves, way, word) {
  const wanted = searchable(word);
  if (way === "is") {
    const isTag = remembering((tag) => tag === wanted);
    return leaves.filter((leaf) => leaf.tags.some((tag) => isTag(tag)));
  }
  if (way === "text") {
    const has = remembering((name) => name.includes(wanted));
    return leaves.filter(
      ({ names, label }) =>
        has(label) || has(names.symbol) || has(names.crate) || has(names.file) || has(names.field),
    );
  }
  const isWild = /[*?]/.test(wanted);
  const is = remembering((name) => name === wanted || (isWild && fits(wanted, name)));
  if (way === "symbol") return leaves.filter((leaf) => is(leaf.names.symbol) || is(leaf.label));
  if (way !== "file") return leaves.filter((leaf) => is(leaf.names[way]));
  // A file goes by its path, or by its name alone.
  const isFile = remembering((path) => is(path) || is(path.slice(path.lastIndexOf("/") + 1)));
  return leaves.filter((leaf) => isFile(leaf.names.file));
}

/** @type {(leaves: Leaf[], way: string, word: string) => Reading} */
function readingOf(leaves, way, word) {
  const found = matching(leaves, way, word);
  return { query: `${way}:${word}`, terms: [{ way, word, leaves: found }], leaves: found };
}

/**
 * The readings of one word that find something, strictest first. One with a prefix chooses.
 * @type {(leaves: Leaf[], term: string) => {chosen: Reading, all: Reading[]}}
 */
function readingsOf(leaves, term) {
  const [, way, word] = PREFIXED.exec(term) ?? ["", "", term];
  const found = ["is", ...WHOLE_NAMES, "text"]
    .map((each) => readingOf(leaves, each, word))
    .filter((reading) => reading.leaves.length);
  const crate = found.findIndex((reading) => reading.query === `crate:${word}`);
  if (crate >= 0 && !word.endsWith("*")) {
    const family = readingOf(leaves, "crate", `${word}*`);
    if (family.leaves.length > found[crate].leaves.length) found.splice(crate + 1, 0, family);
  }
  const asked = `${way === "library" ? "crate" : way}:${word}`;
  const chosen = way ? found.find((reading) => reading.query === asked) : found[0];
  return { chosen: chosen ?? { query: term, terms: [], leaves: [] }, all: found };
}

/**
 * Every word must hold, unless the whole text is one name.
 * @type {(leaves: Leaf[], text: string) => {chosen: Reading, all: Reading[]}}
 */
export function search(leaves, text) {
  const query = text.trim();
  const words = query.split(/\s+/);
  if (words.length === 1 || query.startsWith("symbol:")) return readingsOf(leaves, query);
  const whole = readingOf(leaves, "symbol", query);
  if (whole.leaves.length) return { chosen: whole, all: [whole] };
  const readings = words.map((word) => readingsOf(leaves, word).chosen);
  const found = readings
    .map((reading) => new Set(reading.leaves))
    .reduce((left, kept) => left.filter((leaf) => kept.has(leaf)), leaves);
  const chosen = { query, terms: readings.flatMap((reading) => reading.terms), leaves: found };
  return { chosen, all: found.length ? [chosen] : [] };
}
