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
  /** @type {ProgramSymbol[]} */
  const symbols = packed.symbols.map(([identity, label, inlined, lines]) => ({
    identity: texts[identity],
    label: texts[label],
    inlined: inlined.map((text) => texts[text]),
    lines: lines.map((text) => texts[text]),
    leaves: [],
  }));
  /** @type {Link[]} */
  const links = [];
  for (const [symbol, label, isInBase, before, root, at, isPossible, inlined] of packed.links) {
    links.push({
      symbol: symbols[symbol] ?? null,
      label: texts[label],
      before: links[before] ?? null,
      root: texts[root],
      at: texts[at],
      isPossible,
      inlined: inlined.map(([function_, line]) => ({ label: texts[function_], at: texts[line] })),
      isInBase,
      rank: links.length,
    });
  }
  const withSlices = packed.leaves.map((row) => {
    const [path, symbol, space, base, head, baseItems, headItems, copies, ...rest] = row;
    const [isInlined, remark, link, host] = rest;
    /** @type {Leaf["names"]} */
    const names = {};
    for (const [n, dimension] of dimensions.entries()) names[dimension] = texts[path[n]];
    const tags = isInlined ? [names.kind, "inlined"] : [names.kind];
    const about = {
      symbol: symbols[symbol],
      host: symbols[host] ?? null,
      remark: texts[remark],
      link: links[link] ?? null,
    };
    return { names, space, base, head, baseItems, headItems, copies, tags, ...about };
  });
  const leaves = withSlices.slice(0, packed.firstSlice);
  for (const leaf of leaves) leaf.symbol.leaves.push(leaf);
  if (packed.isDiff) tagChanges(leaves);
  const excerpts = packed.excerpts.map(({ steps, ...excerpt }) => {
    let number = 0;
    const its = steps.map((step) => {
      number += step;
      return withSlices[number];
    });
    return { ...excerpt, leaves: its };
  });
  return { ...packed, symbols, leaves, excerpts };
}

/**
 * A symbol or field is new or gone as a whole, whichever files its bytes come from.
 * @param {Leaf[]} leaves
 */
function tagChanges(leaves) {
  /** @type {Map<string, {base: number, head: number}>} */
  const totals = new Map();
  const ofLeaf = leaves.map(({ names, symbol, base, head }) => {
    const key = `${names.crate}\n${symbol.identity}\n${names.field}`;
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
