// The panel that tells of one action, file or finding. Every name in it leads on to another.

const NARROW = matchMedia("(max-width: 52rem)"); // as in page.css

class Inspector {
  #opener = null;

  constructor(build, timeline) {
    this.build = build;
    this.timeline = timeline;
    this.panel = byId("inspector");
    this.panel.onscroll = () => (router.visit.scroll = this.panel.scrollTop);
  }

  /** Whether it is open over the foot of the page, and not beside it. */
  get isSheet() {
    return !this.panel.hidden && NARROW.matches;
  }

  /** An address that names nothing for the panel closes it. A visit keeps its parts, for when the user comes back. */
  async follow(visit) {
    const { build } = this, { kind, name } = visit;
    const [find, describe] = new Map([
      ["action", [() => build.actions.name.indexOf(name), this.#action]],
      ["file", [() => build.files.findIndex((path) => fileAddress(path) === name), this.#file]],
      ["finding", [() => build.findings.findIndex(({ anchor }) => anchor === name), this.#finding]],
      ["cause", [() => build.causes.findIndex(({ text }) => text === name), this.#cause]],
    ]).get(kind) ?? [];
    const number = find?.() ?? -1;
    this.timeline.select(kind === "action" && number >= 0 ? number : null);
    this.panel.hidden ||= !find;
    if (!find) return;
    visit.parts ??= (number < 0 ? this.#absent(visit) : await describe.call(this, number)).flat(Infinity).filter(Boolean);
    if (visit === router.visit) this.#show(visit);
  }

  close() {
    if (this.panel.hidden) return;
    router.go("");
    this.#opener?.focus({ preventScroll: true });
  }

  /** Scrolls the page so that the sheet does not cover what opened it. */
  uncover() {
    if (!this.isSheet || !this.#opener?.isConnected) return;
    const box = this.#opener === this.timeline.canvas ? this.timeline.selectedBox() : this.#opener.getBoundingClientRect();
    const covered = box.bottom + 8 - this.panel.getBoundingClientRect().top;
    if (covered > 0 && box.top < innerHeight) scrollBy(0, covered);
  }

  /** The keys of the timeline go on working while it has the focus. */
  #show({ parts, scroll = 0 }) {
    const focused = document.activeElement;
    if (focused !== document.body && !this.panel.contains(focused)) this.#opener = focused;
    byId("subject").replaceChildren(...parts);
    this.panel.hidden = false;
    this.panel.scrollTop = scroll;
    if (focused !== this.timeline.canvas) this.panel.focus({ preventScroll: true });
  }

  #absent({ kind, name }) {
    const link = ["action", "file"].includes(kind) && element("a", { href: hrefTo("search", baseName(name)) }, "Search for its name");
    return [this.#title(kind, name), element("p", { className: "remark" }, `This build has no such ${kind}. `, link)];
  }

  #showInTimeline(action) {
    if (this.isSheet) this.close();
    this.timeline.closeIn(action);
  }

  async #action(action) {
    const { build } = this, { name, kind, wrote, kept, deleted, parent, earlyFor } = build.actions;
    const [details, reads] = await Promise.all([build.details(), build.reads()]);
    const inputs = this.#byPath(reads.inputsOf(action));
    const sort = (file) => (build.isGenerated(file) ? "generated" : build.files[file].startsWith("$") ? "own" : "system");
    const read = lookup(inputs.map((file) => [sort(file), file]));
    const commands = details.commands[action].map((numbers) => numbers.map((number) => details.words[number]));
    const closeIn = () => this.#showInTimeline(action);
    return [
      this.#title(`${kind[action]} action`, name[action]),
      this.#facts(action, details.facts[action]),
      element("button", { type: "button", onclick: closeIn }, "Show in the timeline"),
      this.#findings((finding) => finding.actions.includes(action)),
      this.#why(build.reasons[action]),
      this.#group("Holds", build.holdsOf(action), (hold) => this.#hold(hold)),
      this.#actions("Run early for", (earlyFor[action] ?? -1) < 0 ? [] : [earlyFor[action]]),
      this.#actions("Run by", parent[action] < 0 ? [] : [parent[action]]),
      heading(commands.length > 1 ? "Commands" : "Command"),
      commands.map((words) => snippet(words.join(" "))),
      element(
        "div",
        { className: "sorted" },
        ...this.#files("Outputs", wrote[action]),
        ...this.#files("Outputs that it left as they were", kept[action]),
        ...this.#files("Deleted", deleted[action]),
        ...this.#files("Generated inputs", read("generated")),
        ...this.#files("Source inputs", read("own")),
        ...this.#files("System inputs", read("system"), 0),
      ),
      this.#actions("Its nested build", build.byStart.filter((other) => parent[other] === action)),
    ];
  }

  #facts(action, more) {
    const { build } = this, { target, status, start, seconds, work, held, host } = build.actions;
    const step = build.critical.find((one) => one.action === action), nested = seconds[action] - work[action] - held[action];
    const facts = [
      ["target", target[action]],
      ["status", status[action]],
      ["started", `at ${moment(start[action], 0.01)}`],
      ["worked", duration(work[action])],
      ["held", held[action] >= 0.0005 && duration(held[action])],
      ["nested build", nested >= 0.0005 && duration(nested)],
      ["on the critical path", step && duration(step.seconds)],
      ["host", build.hosts.length > 1 && build.hosts[host[action]][0]],
      ...more,
    ].filter(([, text]) => text);
    return element("dl", {}, ...facts.flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, text)]));
  }

  #why(reason) {
    if (!reason) return [];
    const { build } = this, after = reason.after !== null && build.actionRow(reason.after, "remade it");
    const because = this.#remark(`Because ${reason.text}.`), cause = build.causeRow(build.causes[reason.cause]);
    return [heading("Why it ran"), element("div", { id: "reason", className: "list" }, because, after, cause)];
  }

  #hold(hold) {
    const { build } = this, awaited = hold.awaited !== null && build.actionRow(hold.awaited, hold.outcome === "released" ? "waited for" : "in its way");
    const printed = hold.message.length > 0 && element("pre", { className: "snippet" }, hold.message.join("\n"));
    return element("div", {}, build.fileRow(hold.file), this.#remark(hold.text), awaited, printed);
  }

  async #file(file) {
    const { build } = this, { start } = build.actions;
    const holds = build.holds.filter((hold) => hold.file === file), writers = build.writersOf(file);
    const refused = holds.filter((hold) => hold.writes && hold.outcome === "refused").map((hold) => hold.action);
    const remarks = new Map(build.lookups.filter((pair) => pair[1] === file).map(([action]) => [action, "looked for it"]));
    const read = (await build.reads()).readersOf(file);
    for (const action of read) remarks.delete(action);
    for (const { action, writes } of holds) if (!writes && !writers.includes(action)) remarks.set(action, build.remark(action));
    const readers = [...new Set([...remarks.keys(), ...read])];
    readers.sort((one, other) => remarks.has(other) - remarks.has(one) || start[one] - start[other]);
    const unrefused = (actions) => actions.filter((action) => !refused.includes(action));
    return [
      this.#title("file", build.files[file]),
      this.#findings((finding) => finding.files.includes(file)),
      element("div", { id: "producers" }, ...this.#producers(file, unrefused(writers))),
      element("div", { id: "keepers" }, ...this.#actions("Declared but left as it was by", unrefused(build.keepersOf(file)))),
      element("div", { id: "refused" }, ...this.#actions("Refused when about to write it", [...new Set(refused)])),
      element("div", { id: "deleters" }, ...this.#actions("Deleted by", unrefused(build.deletersOf(file)))),
      element("div", { id: "readers" }, heading("Read by", readers.length), this.#readers(readers, remarks)),
    ];
  }

  #producers(file, producers) {
    const { build } = this;
    if (producers.length) return this.#actions("Written by", producers);
    if (build.writersOf(file).length || build.keepersOf(file).length) return [];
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
    const { severity, message, files, actions } = this.build.findings[number];
    const title = [element("p", { className: "hint" }, severity), element("h2", {}, message)];
    return [title, this.#files("Files", files), this.#actions("Actions", actions)];
  }

  #cause(number) {
    const { text, files, actions } = this.build.causes[number];
    const title = [element("p", { className: "hint" }, "a cause of the last build"), element("h2", {}, text)];
    return [title, this.#files("Files", files), this.#actions("Actions that ran for it", actions)];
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
    const row = ({ anchor, severity, message }) => {
      return element("a", { href: `#${anchor}` }, span(severity, span("severity", severity), ` ${message}`));
    };
    return this.#group("Findings", this.build.findings.filter(concerns), row, 3);
  }

  #byPath(files) {
    const paths = this.build.files;
    return files.sort((one, other) => (paths[one] < paths[other] ? -1 : 1));
  }
}
