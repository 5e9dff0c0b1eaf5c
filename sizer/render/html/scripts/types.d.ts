// The shapes that the modules share. `Packed` is what payload.py writes.

type Space = "flash" | "ram";

/** Strings are numbers here: indexes into `texts`. */
interface Packed {
  isDiff: boolean;
  hasRust: boolean;
  start: { space: Space; by: string[]; filter: string; top: number };
  texts: string[];
  dimensions: string[];
  symbols: [identity: number, label: number, inlined: number[], lines: number[]][];
  leaves: PackedLeaf[];
  firstSlice: number; // the leaves from here on repeat bytes of earlier ones, for an excerpt
  links: PackedLink[];
  // Each step is the distance from the number of one leaf to that of the next.
  excerpts: (Omit<Excerpt, "leaves"> & { steps: number[] })[];
}

type PackedLeaf = [
  names: number[],
  symbol: number,
  space: Space,
  base: number,
  head: number,
  baseItems: number[],
  headItems: number[],
  copies: [base: number, head: number],
  isInlined: boolean,
  remark: number,
  link: number,
  host: number,
];

type PackedLink = [
  symbol: number,
  label: number,
  isInBase: boolean,
  before: number,
  root: number,
  at: number,
  isPossible: boolean,
  inlined: [label: number, at: number][],
];

/** A function or variable, whichever crates and files its bytes come from. */
interface ProgramSymbol {
  identity: string; // no other symbol has it
  label: string;
  inlined: string[]; // the functions that were inlined into it
  lines: string[]; // the user's lines that it has code of
  leaves: Leaf[];
}

/** The bytes that a link stands for. Those of a row of the account are only known as a change. */
interface Excerpt {
  key: string;
  kind: "account" | "saving" | "region" | "symbol";
  name: string; // as its link reads
  title: string;
  space: Space | null;
  leaves: Leaf[];
}

/** A step in the chain that keeps something linked. */
interface Link {
  symbol: ProgramSymbol | null;
  label: string;
  before: Link | null;
  root: string; // in a first step, why the linker keeps it; "" if that is not known
  at: string; // the line in the step before
  isPossible: boolean; // the reference there may be a number that only looks like one
  inlined: { label: string; at: string }[]; // the functions between the two
  isInBase: boolean;
  rank: number; // the lower, the more its chain says
}

/** The bytes that have the same name in every dimension. */
interface Leaf {
  names: Record<string, string>;
  symbol: ProgramSymbol;
  host: ProgramSymbol | null; // of a slice: the symbol that it is cut out of
  space: Space;
  base: number;
  head: number;
  baseItems: number[]; // numbered among those of one name
  headItems: number[];
  copies: [base: number, head: number]; // of a field
  tags: string[];
  remark: string;
  link: Link | null;
}

/** One build, or one pair. */
interface Subject {
  isDiff: boolean;
  hasRust: boolean;
  start: Packed["start"];
  symbols: ProgramSymbol[];
  leaves: Leaf[];
  excerpts: Excerpt[];
}

/** How leaves become rows. */
interface Grouping {
  by: string[];
  space: Space;
  isChange: boolean; // sizes are head minus base, and not head's
  hasRust: boolean;
  hasSides: boolean; // base and head are known, and not only their difference
}

/** What the address holds about one subject. "" stands for the default. */
interface State {
  fold: string;
  tab: string;
  space: string;
  by: string;
  show: string;
  q: string;
  only: string; // the key of an excerpt
  zoom: string;
  skip: string;
  row: string;
  open: string;
  shut: string;
  unfolded: string;
}
