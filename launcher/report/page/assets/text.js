// Elements and wording. Users' text enters the document only through `element`, as text nodes.

const MORE_ROWS = 200, MOST_PARTS = 2000;

const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

const span = (className, ...children) => element("span", { className }, ...children);
const grouped = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;
const clamp = (value, least, most) => Math.max(least, Math.min(value, most));
const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

function duration(seconds) {
  const whole = Math.round(seconds), minutes = Math.round(seconds / 60);
  if (Math.round(seconds * 1000) < 1000) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`.replace(" 0 s", "");
  return `${grouped(Math.floor(minutes / 60))} h ${minutes % 60} min`.replace(" 0 min", "");
}

/** A moment on the time axis, as exact as `step` seconds, and written like the `last` one beside it. */
function moment(seconds, step, last = seconds) {
  const digits = clamp(Math.ceil(-Math.log10(step) - 1e-9), 0, 4), rounded = Number(seconds.toFixed(digits));
  if (last < 100) return `${rounded.toFixed(digits)} s`;
  return `${Math.floor(rounded / 60)}:${(rounded % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0")}`;
}

/** A path whose base name stands out, and which breaks after its slashes. */
function pathLabel(path) {
  const directories = path.split("/"), base = directories.pop();
  return [span("directory", ...directories.flatMap((name) => [`${name}/`, element("wbr", {})])), span("base", base)];
}

function swatch(colour, className = "swatch") {
  const made = span(className);
  made.style.setProperty("--colour", `var(--${colour})`);
  return made;
}

/** Text to copy. A short option is kept on one line, where a browser would break it after the dash. */
function snippet(text) {
  const parts = text.split(/(?<= )(-\S{1,40})(?= |$)/, MOST_PARTS);
  const rest = text.slice(parts.join("").length);
  const pieces = parts.map((part, index) => (index % 2 ? span("option", part) : part));
  const copy = element("button", { type: "button", className: "copy" }, "Copy");
  return element("div", { className: "snippet" }, element("pre", {}, ...pieces, rest), copy);
}

/** A list that makes its rows only as they are asked for. */
function pagedList(items, row, first = 12) {
  const rows = element("ul", {});
  const more = element("button", { type: "button", className: "more" });
  const extend = (count) => {
    const shown = rows.children.length;
    rows.append(...items.slice(shown, shown + count).map((item) => element("li", {}, row(item))));
    const left = items.length - rows.children.length;
    const next = `Show ${Math.min(left, MORE_ROWS)}${left < items.length ? " more" : ""}`;
    more.textContent = left > MORE_ROWS ? `${next} of ${grouped(left)}` : next;
    more.hidden = !left;
    return rows.children[shown];
  };
  more.onclick = () => extend(MORE_ROWS).querySelector("a")?.focus({ preventScroll: true });
  extend(items.length <= first + 3 ? items.length : first);
  return element("div", { className: "list" }, rows, more);
}

function heading(title, count) {
  return element("h3", {}, title, count > 0 && span("hint", ` ${grouped(count)}`));
}
