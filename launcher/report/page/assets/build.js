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
    const { name, start, wrote, reads } = this.actions;
    this.byStart = [...name.keys()].sort((one, other) => start[one] - start[other]);
    this.length = this.byStart.reduce((latest, action) => Math.max(latest, this.end(action)), 0.001);
    this.onCriticalPath = new Set(this.critical);
    this.holdsOf = lookup(this.holds.map((hold) => [hold.action, hold]));
    this.producersOf = lookup(wrote.flatMap((files, action) => files.map((file) => [file, action])));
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
    return this.producersOf(file).length > 0 || this.rulesFor(file).length > 0;
  }

  /** The name of the CSS property that has an action's colour. */
  colour(action) {
    const kind = this.actions.kind[action];
    return this.actions.failed[action] ? "failed" : kind === "link" ? "link-kind" : kind;
  }

  actionRow(action, remark) {
    const { name, status, seconds } = this.actions;
    const aside = [remark ?? (status[action] !== "ok" && status[action]), duration(seconds[action])];
    const label = span("", swatch(this.colour(action)), ...pathLabel(name[action]));
    return element("a", { href: `#action=${action}` }, label, span("aside", aside.filter(Boolean).join(" · ")));
  }

  fileRow(file) {
    const [, root, path] = this.files[file].match(/^(?:\$\{(SOURCE|BUILD)\}\/)?(.*)$/s);
    const place = this.isGenerated(file) ? "generated" : { SOURCE: "source", BUILD: "build tree" }[root];
    return element("a", { href: `#file=${file}` }, span("", ...pathLabel(path)), span("aside", place));
  }
}
