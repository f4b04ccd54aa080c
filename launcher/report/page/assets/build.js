// The build, as `tables.py` gives it, and the rows by which lists show its actions and files.

async function unpack(name) {
  const text = atob(byId(`${name}-block`).textContent), bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

function once(make) {
  let made;
  return () => (made ??= make());
}

/** A function from a key to the values that `pairs` has for it. */
function lookup(pairs) {
  const found = new Map();
  for (const [key, value] of pairs) found.get(key)?.push(value) ?? found.set(key, [value]);
  return (key) => found.get(key) ?? [];
}

class Build {
  static async open() {
    const [build, found] = await Promise.all(["build", "findings"].map(async (name) => (await unpack(name)).json()));
    return new Build({ ...build, ...found, files: build.files.concat(found.moreFiles) });
  }

  constructor(tables) {
    Object.assign(this, tables);
    const { name, start, wrote, kept, deleted, reads } = this.actions;
    const byFile = (lists) => lookup(lists.flatMap((files, action) => files.map((file) => [file, action])));
    this.byStart = [...name.keys()].sort((one, other) => start[one] - start[other]);
    this.length = this.byStart.reduce((latest, action) => Math.max(latest, this.end(action)), 0.001);
    this.criticalActions = this.critical.map((step) => step.action);
    this.holdsOf = lookup(this.holds.map((hold) => [hold.action, hold]));
    [this.writersOf, this.keepersOf, this.deletersOf] = [wrote, kept, deleted].map(byFile);
    this.rulesFor = lookup(this.planned.map(([file, ...rule]) => [file, rule]));
    this.details = once(async () => (await unpack("details")).json());
    this.reads = once(async () => {
      const bytes = new Uint8Array(await (await unpack("reads")).arrayBuffer());
      return new Reads(bytes, reads, this.files.length);
    });
  }

  end(action) {
    return this.actions.start[action] + this.actions.seconds[action];
  }

  isGenerated(file) {
    return [this.writersOf, this.keepersOf, this.rulesFor].some((of) => of(file).length > 0);
  }

  /** The name of the CSS property that has an action's colour. */
  colour(action) {
    const kind = this.actions.kind[action];
    return this.actions.failed[action] ? "failed" : kind === "link" ? "link-kind" : kind;
  }

  /** The work, and apart from it the time held. */
  times(action) {
    const { work, held } = this.actions;
    return duration(work[action]) + (held[action] >= 0.0005 ? ` + ${duration(held[action])} held` : "");
  }

  /** The status, unless the times say as much. */
  remark(action) {
    return this.actions.status[action].replace(/^(ok|held)$/, "");
  }

  actionHref(action) {
    return hrefTo("action", this.actions.name[action]);
  }

  actionLink(action, ...facts) {
    const label = span("", swatch(this.colour(action)), ...pathLabel(this.actions.name[action]));
    const aside = facts.filter(Boolean).flatMap((fact, index) => [index > 0 && " · ", span("fact", fact)]);
    return element("a", { href: this.actionHref(action) }, label, span("aside", ...aside));
  }

  actionRow(action, remark) {
    return this.actionLink(action, remark ?? this.remark(action), this.times(action));
  }

  causeRow({ text, actions, seconds, unchanged }) {
    const tally = counted(actions.length, "action") + (unchanged ? `, ${grouped(unchanged)} with the same bytes as before` : "");
    const label = span("", span("base", text), " ", span("hint", tally));
    return element("a", { href: hrefTo("cause", text) }, label, span("aside", duration(seconds)));
  }

  fileRow(file) {
    const [, root, path] = this.files[file].match(/^(?:\$\{(SOURCE|BUILD)\}\/)?(.*)$/s);
    const place = this.isGenerated(file) ? "generated" : { SOURCE: "source", BUILD: "build tree" }[root];
    return element("a", { href: hrefTo("file", fileAddress(this.files[file])) }, span("", ...pathLabel(path)), span("aside", place));
  }
}
