// The shapes that the modules share. `Packed` is what payload.py writes.

type Space = "flash" | "ram";

/** Strings are numbers here: indexes into `texts`. */
interface Packed {
  isDiff: boolean;
  hasRust: boolean;
  start: { space: Space; by: string[]; filter: string; top: number };
  texts: string[];
  dimensions: string[];
  leaves: PackedLeaf[];
  links: PackedLink[];
  causes: Cause[];
}

type PackedLeaf = [
  names: number[],
  label: number,
  space: Space,
  base: number,
  head: number,
  baseItems: number[],
  headItems: number[],
  copies: [base: number, head: number],
  isInlined: boolean,
  remark: number,
  link: number,
];

type PackedLink = [
  name: number,
  label: number,
  isInBase: boolean,
  before: number,
  root: number,
  at: number,
  inlined: [label: number, at: number][],
];

/** One row of the account. Its parts add up to it. */
interface Cause {
  key: string;
  title: string;
  space: Space;
  parts: [crate: string, name: string, label: string, bytes: number][];
}

/** A step in the chain that keeps something linked. */
interface Link {
  name: string;
  label: string;
  before: Link | null;
  root: string; // in a first step, why the linker keeps it; "" if that is not known
  at: string; // the line in the step before
  inlined: { label: string; at: string }[]; // the functions between the two
  isInBase: boolean;
  rank: number; // the lower, the more its chain says
}

/** The bytes that have the same name in every dimension. */
interface Leaf {
  names: Record<string, string>;
  identity: string; // of its symbol's row
  label: string;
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
  leaves: Leaf[];
  causes: Cause[];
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
  cause: string;
  zoom: string;
  skip: string;
  row: string;
  open: string;
  shut: string;
  unfolded: string;
}
