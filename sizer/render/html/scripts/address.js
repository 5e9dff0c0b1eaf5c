// The view lives in the address, so that reloading, Back and a copied link all give it again.

/** @type {State} */
const DEFAULTS = {
  fold: "",
  tab: "",
  space: "",
  by: "",
  show: "",
  q: "",
  cause: "",
  zoom: "",
  skip: "",
  row: "",
  open: "",
  shut: "",
  unfolded: "",
};

// Browsers refuse more than a few changes of the address in a second.
const PAUSE_MS = 350;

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

  constructor() {
    addEventListener("popstate", () => {
      clearTimeout(this.timer);
      this.timer = 0;
      this.parameters = new URLSearchParams(location.hash.slice(1));
      this.lastStep = "";
      for (const listener of this.listeners) listener();
    });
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
      if (value) this.parameters.set(prefix + key, value);
      else this.parameters.delete(prefix + key);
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
      history[method](null, "", hash);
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

  /** @type {(changes: Partial<State>, step?: string) => void} */
  change(changes, step = "") {
    this.address.write(this.prefix, changes, step);
    this.notify();
  }

  notify() {
    for (const listener of this.listeners) listener();
  }
}
