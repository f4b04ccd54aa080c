// Finds files and actions by any words of their names, or by the paths in a pasted message.

const AROUND_A_PATH = /[\s"'`‘’“”«»<>()[\],:;=|]+/;
const STATES = {
  "is:failed": (build, action) => build.actions.failed[action],
  "is:held": (build, action) => build.holdsOf(action).some((hold) => hold.outcome === "released"),
  "is:early": (build, action) => build.actions.earlyFor[action] !== null,
  "is:unchecked": (build, action) => build.actions.status[action].includes("unchecked"),
};

/** The parts of a path, without `.` and with each `..` taken back. Those at its start tell nothing, and go too. */
function pathParts(path) {
  const parts = [];
  for (const part of path.split("/")) {
    if (part === "..") parts.pop();
    else if (part && part !== ".") parts.push(part);
  }
  return parts;
}

/** Names to search in, which are paths, each with more words that may go with it. */
class NameIndex {
  constructor(names, more, directories) {
    this.names = names.map((name) => name.toLowerCase());
    this.texts = more ? this.names.map((name, number) => `${name}\n${more(number).toLowerCase()}`) : this.names;
    this.withBase = lookup(this.names.map((name, number) => [baseName(name), number]));
    this.directories = directories;
  }

  /** First those whose base name is the last word, then those whose base name has it; the project's before the system's. */
  withWords(words) {
    const last = baseName(words.at(-1)), ranks = [[], [], [], [], [], []];
    this.texts.forEach((text, number) => {
      if (!words.every((word) => text.includes(word))) return;
      const base = baseName(this.names[number]);
      ranks[(base === last ? 0 : base.includes(last) ? 2 : 4) + text.startsWith("/")].push(number);
    });
    return ranks.flat();
  }

  /** Those that end most like a path, wherever its checkout was. All of a name below its root counts for more. */
  nearest(path) {
    const wanted = pathParts(path).reverse();
    const scored = this.withBase(wanted[0]).map((number) => {
      const [, root, rest] = this.names[number].match(/^(\$\{\w+\})?(.*)$/s);
      const own = pathParts(`${this.directories.get(root) ?? ""}/${rest}`).reverse();
      const differing = wanted.findIndex((part, index) => part !== own[index]);
      const shared = differing < 0 ? wanted.length : differing;
      return [number, shared + (differing > 0 && shared >= pathParts(rest).length ? 0.5 : 0) + (root ? 0.25 : 0)];
    });
    const best = scored.reduce((most, [, score]) => Math.max(most, score), 0);
    return scored.filter(([, score]) => score === best).map(([number]) => number);
  }
}

class Search {
  constructor(build) {
    this.build = build;
    this.input = byId("query");
    this.results = byId("results");
    const { name, target, kind, status } = build.actions;
    const directories = new Map(build.roots.map(([directory, root]) => [`\${${root}}`.toLowerCase(), directory.toLowerCase()]));
    this.files = once(() => new NameIndex(build.files, null, directories));
    this.actions = once(() => new NameIndex(name, (one) => `${target[one]} ${kind[one]} ${status[one]}`, directories));
    this.input.oninput = () => (this.show(this.input.value), router.keepQuery(this.input.value));
    byId("search").onkeydown = (event) => this.#key(event);
  }

  focus() {
    this.input.focus({ preventScroll: true });
    byId("search").scrollIntoView();
    this.input.select();
  }

  show(query) {
    if (query === this.shown) return;
    this.shown = query;
    if (this.input.value !== query) this.input.value = query;
    if (!query.trim()) return this.results.replaceChildren();
    const { build } = this, [files, actions] = this.#find(query.trim());
    const cards = [
      this.#card("Files", files, (file) => build.fileRow(file), "file-results"),
      this.#card("Actions", actions, (action) => build.actionRow(action), "action-results"),
    ];
    const asksForState = `is:${query.trim().toLowerCase()}` in STATES;
    this.results.replaceChildren(...(actions.length && (asksForState || !files.length) ? cards.reverse() : cards));
  }

  /** The files and the actions. A query that matches nothing as words is taken for a message with paths in it. */
  #find(query) {
    const { build } = this, indexes = [this.files(), this.actions()], text = query.toLowerCase();
    const inState = (word) => (word in STATES && word.includes(":") ? build.byStart.filter((one) => STATES[word](build, one)) : []);
    if (text.startsWith("is:")) return [[], inState(text)];
    let rooted = query;
    for (const [directory, root] of build.roots) rooted = rooted.replaceAll(`${directory}/`, () => `\${${root}}/`);
    const words = rooted.toLowerCase().split(/\s+/), byWords = indexes.map((index) => index.withWords(words));
    const isMessage = byWords.every((found) => !found.length);
    const paths = isMessage || (words.length === 1 && text.includes("/")) ? this.#pathsIn(text, words.length) : [];
    const [files, actions] = indexes.map((index) => paths.flatMap((path) => index.nearest(path)));
    files.sort((one, other) => build.isGenerated(other) - build.isGenerated(one)); // the likeliest to be at fault
    return [[...files, ...byWords[0]], [...inState(`is:${text}`), ...actions, ...byWords[1]]].map((found) => [...new Set(found)]);
  }

  /** In a sentence, only what has a dot or a slash counts, or `file` would be taken for /usr/bin/file. */
  #pathsIn(text, wordCount) {
    const plain = text.replace(/\x1b\[[\d;]*[a-z]/g, "").replaceAll("\\", "/");
    const words = plain.split(AROUND_A_PATH).map((word) => word.replace(/^(-[a-z]+(?=[./])|@)|[.!?]+$/g, ""));
    const paths = words.filter((word) => /[./]/.test(word));
    return paths.length || wordCount > 1 ? paths : words;
  }

  #card(title, found, row, id) {
    const list = found.length ? pagedList(found, row) : element("p", { className: "remark" }, "None match.");
    return element("div", { className: "card", id }, heading(title, found.length), list);
  }

  #key(event) {
    const stops = [this.input, ...this.results.querySelectorAll("a")], index = stops.indexOf(event.target);
    const direction = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Enter" && index === 0) stops[1]?.click();
    if (direction && index >= 0) {
      event.preventDefault();
      stops[index + direction]?.focus();
    }
  }
}
