// The view lives in the address, so that reloading, Back and a copied link all give it again.

/** @type {State} */
const DEFAULTS = {
  fold: "",
  tab: "",
  space: "",
  by: "",
  show: "",
  q: "",
  only: "",
  zoom: "",
  skip: "",
  row: "",
  open: "",
  shut: "",
  unfolded: "",
};

// Browsers refuse more than a few changes of the address in a second.
const PAUSE_MS = 350;
const SEEN = "seen";

/** @type {(text: string) => string[]} */
export const listOf = (text) => text.split("_").filter(Boolean);

/** @type {(text: string, added: string[], removed?: string[]) => string} */
export const withItems = (text, added, removed = []) =>
  [...new Set([...listOf(text), ...added])].filter((item) => !removed.includes(item)).join("_");

export class Address {
  parameters = new URLSearchParams(location.hash.slice(1));
  /** @type {(() => void)[]} */
  listeners = [];
  lastStep = "";
  lastWritten = -PAUSE_MS;
  timer = 0;

  /** @param {() => void} onPasted */
  constructor(onPasted) {
    addEventListener("popstate", () => {
      clearTimeout(this.timer);
      this.timer = 0;
      this.parameters = new URLSearchParams(location.hash.slice(1));
      this.lastStep = "";
      if (!this.wasSeen) onPasted();
      else for (const listener of this.listeners) listener();
    });
  }

  /** After Back or a reload, the browser itself scrolls to where the reader was. */
  get wasSeen() {
    return history.state === SEEN;
  }

  /** The key that was changed last, which tells where its reader was. */
  get lastKey() {
    return [...this.parameters.keys()].at(-1);
  }

  /** Mark this address as seen, with these keys added. @param {string[][]} added */
  settle(added) {
    for (const [key, value] of added) this.parameters.set(key, value);
    this.store("replaceState", this.parameters.size ? this.hash() : location.href);
  }

  /** @type {(prefix: string) => State} */
  read(prefix) {
    const found = Object.keys(DEFAULTS).map((key) => [
      key,
      this.parameters.get(prefix + key) ?? "",
    ]);
    return { ...DEFAULTS, ...Object.fromEntries(found) };
  }

  /**
   * @param {string} prefix
   * @param {Partial<State>} changes
   * @param {string} step Changes in a row with the same step, such as typing, are one for Back.
   */
  write(prefix, changes, step) {
    const before = this.hash();
    for (const [key, value] of Object.entries(changes)) {
      if (value === (this.parameters.get(prefix + key) ?? "")) continue;
      this.parameters.delete(prefix + key);
      if (value) this.parameters.append(prefix + key, value);
    }
    if (this.hash() === before) return;
    const continues = step !== "" && prefix + step === this.lastStep;
    this.lastStep = prefix + step;
    if (continues) {
      this.replaceSoon();
    } else {
      if (this.timer) this.store("replaceState", before);
      this.store("pushState", this.hash());
    }
  }

  hash() {
    return `#${this.parameters}`;
  }

  replaceSoon() {
    const wait = this.lastWritten + PAUSE_MS - performance.now();
    if (wait <= 0) this.store("replaceState", this.hash());
    else this.timer ||= setTimeout(() => this.store("replaceState", this.hash()), wait);
  }

  /** @type {(method: "pushState" | "replaceState", hash: string) => void} */
  store(method, hash) {
    clearTimeout(this.timer);
    this.timer = 0;
    this.lastWritten = performance.now();
    try {
      history[method](SEEN, "", hash);
    } catch (error) {
      // A page in a sandboxed frame has no address of its own, and works without.
      if (!(error instanceof DOMException)) throw error;
    }
  }
}

/** The part of the address that belongs to one subject. */
export class Store {
  /** @type {(() => void)[]} */
  listeners = [];

  /**
   * @param {Address} address
   * @param {string} prefix
   */
  constructor(address, prefix) {
    this.address = address;
    this.prefix = prefix;
    address.listeners.push(() => this.notify());
  }

  get state() {
    return this.address.read(this.prefix);
  }

  /** Whether the address was last changed for this subject. */
  get wasChangedLast() {
    return Object.keys(DEFAULTS).some((key) => this.prefix + key === this.address.lastKey);
  }

  /** @type {(changes: Partial<State>, step?: string) => void} */
  change(changes, step = "") {
    this.address.write(this.prefix, changes, step);
    this.notify();
  }

  notify() {
    for (const listener of this.listeners) listener();
  }
}
