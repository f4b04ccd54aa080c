// The panel that tells of one action, file or finding. Every name in it leads on to another.

class Inspector {
  #opener = null;
  #shown = 0;

  constructor(build, timeline) {
    this.build = build;
    this.timeline = timeline;
    this.panel = byId("inspector");
  }

  /** Whatever else the address names closes the panel. */
  async follow(hash) {
    const { actions, files, findings } = this.build;
    const [, kind, digits] = hash.match(/^#(action|file|finding)=(\d+)$/) ?? [], number = Number(digits);
    const exists = { action: number in actions.name, file: number in files, finding: number - 1 in findings }[kind];
    const turn = ++this.#shown;
    this.timeline.select(exists && kind === "action" ? number : null);
    this.panel.hidden ||= !exists;
    if (!exists) return;
    const parts = await { action: this.#action, file: this.#file, finding: this.#finding }[kind].call(this, number);
    if (turn === this.#shown) this.#show(parts.flat(Infinity).filter(Boolean));
  }

  close() {
    if (this.panel.hidden) return;
    history.pushState(null, "", location.href.split("#")[0]);
    this.follow("");
    this.#opener?.focus({ preventScroll: true });
  }

  /** The keys of the timeline go on working while it has the focus. */
  #show(parts) {
    const focused = document.activeElement;
    if (focused !== document.body && !this.panel.contains(focused)) this.#opener = focused;
    byId("subject").replaceChildren(...parts);
    this.panel.hidden = false;
    this.panel.scrollTop = 0;
    if (focused !== this.timeline.canvas) this.panel.focus({ preventScroll: true });
  }

  async #action(action) {
    const { build } = this, { name, kind, wrote, parent } = build.actions;
    const [details, reads] = await Promise.all([build.details(), build.reads()]);
    const inputs = this.#byPath(reads.inputsOf(action));
    const sort = (file) => (build.isGenerated(file) ? "generated" : build.files[file].startsWith("$") ? "own" : "system");
    const read = lookup(inputs.map((file) => [sort(file), file]));
    const commands = details.commands[action].map((numbers) => numbers.map((number) => details.words[number]));
    const closeIn = () => this.timeline.closeIn(action);
    return [
      this.#title(`${kind[action]} action`, name[action]),
      this.#facts(action, details.facts[action]),
      element("button", { type: "button", onclick: closeIn }, "Show in the timeline"),
      this.#findings((finding) => finding.actions.includes(action)),
      this.#group("Holds", build.holdsOf(action), (hold) => this.#hold(hold)),
      this.#actions("Run by", parent[action] < 0 ? [] : [parent[action]]),
      heading(commands.length > 1 ? "Commands" : "Command"),
      commands.map(([directory, ...words]) => snippet(`cd ${directory} && ${words.join(" ")}`)),
      element(
        "div",
        { className: "sorted" },
        ...this.#files("Outputs", wrote[action]),
        ...this.#files("Generated inputs", read("generated")),
        ...this.#files("Source inputs", read("own")),
        ...this.#files("System inputs", read("system"), 0),
      ),
      this.#actions("Its nested build", build.byStart.filter((other) => parent[other] === action)),
    ];
  }

  #facts(action, more) {
    const { build } = this, { target, status, start, seconds, host } = build.actions;
    const critical = build.onCriticalPath.has(action) ? ", on the critical path" : "";
    const facts = [
      ["target", target[action]],
      ["status", status[action]],
      ["took", `${duration(seconds[action])}, from ${moment(start[action], 0.01)}${critical}`],
      ["host", build.hosts.length > 1 && build.hosts[host[action]][0]],
      ...more,
    ].filter(([, text]) => text);
    return element("dl", {}, ...facts.flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, text)]));
  }

  #hold(hold) {
    const { build } = this, awaited = hold.awaited !== null && build.actionRow(hold.awaited, "waited for");
    const printed = hold.message.length > 0 && snippet(hold.message.join("\n"));
    return element("div", {}, build.fileRow(hold.file), this.#remark(hold.text), awaited, printed);
  }

  async #file(file) {
    const { build } = this, { start, status } = build.actions;
    const holds = build.holds.filter((hold) => hold.file === file);
    const remarks = new Map(build.lookups.filter((pair) => pair[1] === file).map(([action]) => [action, "looked for it"]));
    const producers = build.producersOf(file), read = (await build.reads()).readersOf(file);
    for (const action of read) remarks.delete(action);
    for (const { action } of holds) if (!producers.includes(action)) remarks.set(action, status[action]);
    const readers = [...new Set([...remarks.keys(), ...read])];
    readers.sort((one, other) => remarks.has(other) - remarks.has(one) || start[one] - start[other]);
    return [
      this.#title("file", build.files[file]),
      this.#findings((finding) => finding.files.includes(file)),
      element("div", { id: "producers" }, ...this.#producers(file, producers)),
      element("div", { id: "readers" }, heading("Read by", readers.length), this.#readers(readers, remarks)),
    ];
  }

  #producers(file, producers) {
    const { build } = this;
    if (producers.length) return this.#actions("Written by", producers);
    const rules = build.rulesFor(file).map(([rule, place]) => (place ? `${rule} (${place})` : rule));
    const text = rules.length
      ? `No action in this log. It is declared by ${rules.join(" and by ")}.`
      : "No action in this log, and no rule declares it.";
    return [heading("Written by"), this.#remark(text)];
  }

  #readers(readers, remarks) {
    if (!readers.length) return this.#remark("No action in this log.");
    return pagedList(readers, (action) => this.build.actionRow(action, remarks.get(action)), 25);
  }

  #finding(number) {
    const { severity, message, files, actions } = this.build.findings[number - 1];
    const title = [element("p", { className: "hint" }, severity), element("h2", {}, message)];
    return [title, this.#files("Files", files), this.#actions("Actions", actions)];
  }

  #title(kind, path) {
    return [element("p", { className: "hint" }, kind), element("h2", {}, ...pathLabel(path))];
  }

  #remark(text) {
    return element("p", { className: "remark" }, text);
  }

  #group(title, items, row, first) {
    return items.length ? [heading(title, items.length), pagedList(items, row, first)] : [];
  }

  #files(title, files, first) {
    return this.#group(title, files, (file) => this.build.fileRow(file), first);
  }

  #actions(title, actions) {
    return this.#group(title, actions, (action) => this.build.actionRow(action));
  }

  #findings(concerns) {
    const numbered = [...this.build.findings.entries()].filter(([, finding]) => concerns(finding));
    const row = ([index, { severity, message }]) => {
      const label = span(severity, span("severity", severity), ` ${message}`);
      return element("a", { href: `#finding-${index + 1}` }, label);
    };
    return this.#group("Findings", numbered, row, 3);
  }

  #byPath(files) {
    const paths = this.build.files;
    return files.sort((one, other) => (paths[one] < paths[other] ? -1 : 1));
  }
}
