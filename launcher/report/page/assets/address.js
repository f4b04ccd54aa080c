// The page's address, which names what is open and holds the search, and what each entry of the history remembers.
// Names stand in it, not numbers, so it opens the same thing in the page of the next build.

const encoded = (name) => encodeURIComponent(name.toWellFormed()).replace(/%2F|%40/g, decodeURIComponent);
const hrefTo = (kind, name) => `#${kind}=${encoded(name)}`;
const fileAddress = (path) => path.replace(/^\$\{(\w+)\}/, "$1");

/** `#file=a&search=b` is { kind: "file", name: "a", query: "b" }, and `#timeline` is { kind: "timeline", name: "" }. */
function parsedAddress(hash) {
  const parts = new URLSearchParams(hash.slice(1).replaceAll("+", "%2B"));
  const [kind, name] = [...parts].find(([key]) => key !== "search") ?? [parts.has("search") ? "search" : "", ""];
  return { kind, name, query: parts.get("search") ?? "" };
}

function spelledAddress({ kind, name, query }) {
  const view = kind === "search" && query ? "" : name ? `${kind}=${encoded(name)}` : kind;
  const hash = [view, query && `search=${encoded(query)}`].filter(Boolean).join("&");
  return location.href.split("#")[0] + (hash && `#${hash}`);
}

class Router {
  #visits = new Map();

  /** `show` is given a visit, and whether the user has come back to it. It may keep what it likes in the visit. */
  start(show) {
    this.show = show;
    addEventListener("popstate", () => this.#arrive());
    addEventListener("focusin", ({ target }) => (this.visit.focused = target));
    addEventListener("click", (event) => {
      const link = event.target.closest?.('a[href^="#"]');
      if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      this.go(link.hash);
    });
    this.#arrive();
  }

  /** The search stays as it is, unless `hash` has one. */
  go(hash, { replace = false } = {}) {
    const wanted = parsedAddress(hash);
    wanted.query ||= this.visit.query;
    const address = spelledAddress(wanted);
    history[replace || address === location.href ? "replaceState" : "pushState"](null, "", address);
    this.#arrive(wanted);
  }

  keepQuery(query) {
    this.visit.query = query;
    history.replaceState(history.state, "", spelledAddress(this.visit));
  }

  #arrive(wanted = parsedAddress(location.hash)) {
    const known = this.#visits.get(history.state);
    this.visit = known ?? { ...wanted, focused: document.activeElement };
    if (!known) {
      history.replaceState(Math.random(), "");
      this.#visits.set(history.state, this.visit);
    }
    this.show(this.visit, Boolean(known));
  }
}

const router = new Router();
