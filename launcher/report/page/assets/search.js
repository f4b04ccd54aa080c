// Finds files and actions by any words of their names.

class Search {
  constructor(build) {
    this.build = build;
    this.input = byId("query");
    this.results = byId("results");
    const { name, target, kind, status } = build.actions;
    this.fileTexts = once(() => build.files.map((path) => path.toLowerCase()));
    this.actionTexts = once(() =>
      name.map((own, action) => `${own}\n${target[action]} ${kind[action]} ${status[action]}`.toLowerCase()),
    );
    this.input.oninput = () => this.#update();
    byId("search").onkeydown = (event) => this.#key(event);
    this.#update();
  }

  focus() {
    this.input.focus({ preventScroll: true });
    byId("search").scrollIntoView();
    this.input.select();
  }

  #update() {
    const { build } = this, { seconds } = build.actions, words = this.#words();
    const actionRow = (action) => build.actionRow(action), fileRow = (file) => build.fileRow(file);
    if (words.length) {
      const files = this.#card("Files", this.#matches(this.fileTexts(), words), fileRow, "file-results");
      const actions = this.#card("Actions", this.#matches(this.actionTexts(), words), actionRow, "action-results");
      this.results.replaceChildren(files, actions);
    } else if (seconds.length) {
      const slowest = [...seconds.keys()].sort((one, other) => seconds[other] - seconds[one]).slice(0, 8);
      this.results.replaceChildren(element("div", { className: "card" }, heading("Slowest actions"), pagedList(slowest, actionRow)));
    } else this.results.replaceChildren();
  }

  /** A path may be pasted from a compiler's message: absolute or with `../`, quoted, and with a line number. */
  #words() {
    let text = this.input.value;
    for (const [directory, root] of this.build.roots) text = text.replaceAll(`${directory}/`, () => `\${${root}}/`);
    const bare = (word) => word.replace(/^["'‘]|["'’]$|(:\d+)+[:,]?$/g, "").replace(/^(\.\.?\/)+/, "");
    return text.toLowerCase().split(/\s+/).map(bare).filter(Boolean);
  }

  /** First those whose base name is the last word, then those whose base name has it; the project's before the system's. */
  #matches(texts, words) {
    const last = baseName(words.at(-1)), ranks = [[], [], [], [], [], []];
    texts.forEach((text, number) => {
      if (!words.every((word) => text.includes(word))) return;
      const end = text.indexOf("\n"), base = baseName(end < 0 ? text : text.slice(0, end));
      ranks[(base === last ? 0 : base.includes(last) ? 2 : 4) + text.startsWith("/")].push(number);
    });
    return ranks.flat();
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
