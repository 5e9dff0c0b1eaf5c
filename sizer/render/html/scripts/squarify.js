// The squarified layout of Bruls, Huizing and van Wijk.

import { sum } from "./format.js";

/** @typedef {[x: number, y: number, width: number, height: number]} Box */

const LEAST_TILE = 90; // square pixels
const MOST_TILES = 400; // in one box

/** @param {number[]} values */
const totalOf = (values) => sum(values, (value) => value);

/**
 * Boxes for as many of the weights as can be seen, and then perhaps one for the rest.
 * With `fewest` above 0, zooming into the rest always gets further.
 * @param {number[]} weights largest first
 * @param {number} width
 * @param {number} height
 * @param {number} fewest
 * @returns {{boxes: Box[], rest: Box | null}}
 */
export function layOut(weights, width, height, fewest) {
  const total = totalOf(weights);
  const large = weights.filter((weight) => (weight / total) * width * height >= LEAST_TILE);
  const count = Math.min(Math.max(large.length, fewest), MOST_TILES);
  if (count >= weights.length - 1) return { boxes: squarify(weights, width, height), rest: null };

  const shown = weights.slice(0, count);
  const share = totalOf(shown) / total;
  if (share > 0.8) {
    const boxes = squarify([...shown, total - totalOf(shown)], width, height);
    return { rest: boxes.pop() ?? null, boxes };
  }
  // A large rest gets a side of its own, or the tiles before it would be slivers.
  const [x, y] = width > height ? [width * share, 0] : [0, height * share];
  return { boxes: squarify(shown, x || width, y || height), rest: [x, y, width - x, height - y] };
}

/** @type {(weights: number[], width: number, height: number) => Box[]} */
function squarify(weights, width, height) {
  const scale = (width * height) / totalOf(weights);
  const areas = weights.map((weight) => weight * scale);
  /** @type {Box[]} */
  const boxes = [];
  let [x, y] = [0, 0];
  while (boxes.length < areas.length) {
    const upright = width - x >= height - y;
    const side = upright ? height - y : width - x;
    const strip = nextStrip(areas.slice(boxes.length), side);
    const depth = totalOf(strip) / side;
    let along = 0;
    for (const area of strip) {
      const length = area / depth;
      boxes.push(upright ? [x, y + along, depth, length] : [x + along, y, length, depth]);
      along += length;
    }
    if (upright) x += depth;
    else y += depth;
  }
  return boxes;
}

/**
 * Take areas for as long as that makes the most elongated of them squarer.
 * @type {(areas: number[], side: number) => number[]}
 */
function nextStrip(areas, side) {
  let [total, least, most, best, count] = [0, Infinity, 0, Infinity, 0];
  for (const area of areas) {
    [total, least, most] = [total + area, Math.min(least, area), Math.max(most, area)];
    const square = (total / side) ** 2;
    const worst = Math.max(most / square, square / least);
    if (worst > best) break;
    [best, count] = [worst, count + 1];
  }
  return areas.slice(0, count);
}
