// Unpack the data that the page carries.

/** @param {string} base64 deflated JSON */
export async function readSubject(base64) {
  const bytes = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
  const inflated = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return unpack(await new Response(inflated).json());
}

/** @type {(packed: Packed) => Subject} */
function unpack(packed) {
  const { texts, dimensions } = packed;
  /** @type {Link[]} */
  const links = [];
  for (const [name, label, isInBase, before, root, at, inlined] of packed.links) {
    links.push({
      name: texts[name],
      label: texts[label],
      before: links[before] ?? null,
      root: texts[root],
      at: texts[at],
      inlined: inlined.map(([function_, line]) => ({ label: texts[function_], at: texts[line] })),
      isInBase,
      rank: links.length,
    });
  }
  const leaves = packed.leaves.map((row) => {
    const [path, label, space, base, head, baseItems, headItems, copies, isInlined, remark, link] =
      row;
    /** @type {Leaf["names"]} */
    const names = {};
    for (const [n, dimension] of dimensions.entries()) names[dimension] = texts[path[n]];
    const tags = isInlined ? [names.kind, "inlined"] : [names.kind];
    const about = { label: texts[label], remark: texts[remark], link: links[link] ?? null };
    const identity = identityOf(names.symbol, about.label);
    return { names, identity, space, base, head, baseItems, headItems, copies, tags, ...about };
  });
  if (packed.isDiff) tagChanges(leaves);
  return { ...packed, leaves };
}

/**
 * Symbols that read the same are one row, such as a task's poll function and its body.
 * @type {(name: string, label: string) => string}
 */
const identityOf = (name, label) => (label.includes("…") ? name : label);

/**
 * A symbol or field is new or gone as a whole, whichever files its bytes come from.
 * @param {Leaf[]} leaves
 */
function tagChanges(leaves) {
  /** @type {Map<string, {base: number, head: number}>} */
  const totals = new Map();
  const ofLeaf = leaves.map(({ names, identity, base, head }) => {
    const key = `${names.crate}\n${identity}\n${names.field}`;
    const total = totals.get(key) ?? { base: 0, head: 0 };
    total.base += base;
    total.head += head;
    totals.set(key, total);
    return total;
  });
  for (const [n, { base, head }] of ofLeaf.entries()) {
    if (base !== head) leaves[n].tags.push(head > base ? "grew" : "shrank");
    if (!base || !head) leaves[n].tags.push(base ? "gone" : "new");
  }
}

/**
 * The bytes of one row of the account. Only their change is known.
 * @type {(subject: Subject, cause: Cause) => Leaf[]}
 */
export function leavesOfCause(subject, cause) {
  const wanted = new Set(cause.parts.map(([, name]) => name));
  const named = subject.leaves.filter((leaf) => wanted.has(leaf.names.symbol));
  const known = new Map(named.map((leaf) => [leaf.names.symbol, leaf]));
  return cause.parts.map(([crate, symbol, label, bytes]) => ({
    names: { crate, symbol, kind: known.get(symbol)?.names.kind ?? "" },
    identity: identityOf(symbol, label),
    label,
    space: cause.space,
    base: Math.max(-bytes, 0),
    head: Math.max(bytes, 0),
    baseItems: [],
    headItems: [],
    copies: [1, 1],
    tags: [],
    remark: "",
    link: known.get(symbol)?.link ?? null,
  }));
}
