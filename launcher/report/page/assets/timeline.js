// The part of the timeline that is in view, and the pointer and keys that change it.

const MOST_LANES_HEIGHT = 440, LEAST_LANES_HEIGHT = 84; // pixels
const SHORTEST_VIEW = 0.005; // seconds
const DOUBLE_CLICK = 350; // milliseconds for which a click waits, since it may be the first of two
const TICK_SPACING = 90; // pixels
const TICK_STEPS = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800];

/** Lanes start as thin as they must be for all to fit, and grow as the view closes in, until their labels show. */
class View {
  constructor(build) {
    this.build = build;
    this.from = this.scroll = this.laneCount = 0;
    this.to = build.length;
    this.firstLanes = build.hosts.map(([, lanes]) => (this.laneCount += lanes) - lanes);
    this.titlesHeight = build.hosts.length * TITLE_HEIGHT + 8;
    const wanted = this.titlesHeight + this.laneCount * BAR_HEIGHT;
    this.height = LANES_TOP + clamp(wanted, build.pauses.length ? LEAST_LANES_HEIGHT + 30 : 0, MOST_LANES_HEIGHT);
    this.thinnest = clamp((this.height - LANES_TOP - this.titlesHeight) / (this.laneCount || 1), 0.5, BAR_HEIGHT);
    this.laneHeight = this.thinnest;
    this.criticalParts = build.critical.map(({ action, start }) => ({ action, start, end: build.end(action) }));
  }

  get span() { return this.to - this.from; }
  get perPixel() { return this.span / Math.max(this.width - 2 * MARGIN, 1); }
  get overhang() { return MARGIN * this.perPixel; }
  get lanesHeight() { return this.titlesHeight + this.laneCount * this.laneHeight; }

  x(seconds) { return MARGIN + (seconds - this.from) / this.perPixel; }
  seconds(x) { return this.from + (x - MARGIN) * this.perPixel; }
  hostTop(host) { return LANES_TOP - this.scroll + host * TITLE_HEIGHT + this.firstLanes[host] * this.laneHeight; }

  y(action) {
    const { host, lane } = this.build.actions;
    return this.hostTop(host[action]) + TITLE_HEIGHT + lane[action] * this.laneHeight;
  }

  tickStep() {
    const least = TICK_SPACING * this.perPixel;
    return TICK_STEPS.find((step) => step >= least) ?? Math.ceil(least / 3600) * 3600;
  }

  move(dx, dy) {
    const { span } = this;
    this.from = clamp(this.from + dx * this.perPixel, 0, this.build.length - span);
    this.to = this.from + span;
    this.scroll = clamp(this.scroll + dy, 0, this.lanesHeight - (this.height - LANES_TOP));
  }

  /** What is at (x, y) stays there. */
  zoom(factor, x = this.width / 2, y = LANES_TOP) {
    const { length } = this.build, anchor = this.seconds(x), depth = Math.max(0, y - LANES_TOP);
    const share = (this.scroll + depth) / this.lanesHeight;
    this.to = this.from + clamp(this.span / factor, Math.min(SHORTEST_VIEW, length), length);
    this.laneHeight = Math.min(BAR_HEIGHT, (this.thinnest * length) / this.span);
    this.move(this.x(anchor) - x, share * this.lanesHeight - depth - this.scroll);
  }

  centre(action) {
    const middle = (this.build.actions.start[action] + this.build.end(action)) / 2;
    this.move(this.x(middle) - this.width / 2, this.y(action) - (LANES_TOP + this.height) / 2);
  }

  actionAt(x, y) {
    const { build } = this, at = this.seconds(x), slack = 2 * this.perPixel;
    if (y < LANES_TOP) {
      const parts = y > AXIS_HEIGHT + TITLE_HEIGHT ? this.criticalParts : [];
      return parts.findLast(({ start, end }) => start <= at && at <= end)?.action ?? null;
    }
    const inLane = build.byStart.filter((action) => y >= this.y(action) && y < this.y(action) + this.laneHeight);
    const within = (margin) => (action) => build.actions.start[action] - margin <= at && at <= build.end(action) + margin;
    return inLane.find(within(0)) ?? inLane.find(within(slack)) ?? null;
  }
}

class Timeline {
  selected = null;
  #pending = false;
  #pointers = new Map();
  #dragged = 0;
  #click = null;

  constructor(build) {
    this.build = build;
    this.canvas = byId("chart");
    this.view = new View(build);
    this.painter = new Painter(build, this.canvas);
    this.canvas.style.height = `${this.view.height}px`;
    this.view.width = this.canvas.clientWidth;
    this.#listen();
    this.#describe();
    this.#paint();
  }

  select(action) {
    this.selected = action;
    if (action !== null && !this.#isInView(action)) this.view.centre(action);
    this.redraw();
  }

  /** Where on the screen the selected action's lane is. */
  selectedBox() {
    const top = this.canvas.getBoundingClientRect().top + (this.selected === null ? 0 : this.view.y(this.selected));
    return { top, bottom: top + this.view.laneHeight };
  }

  closeIn(action) {
    this.selected = action;
    this.view.zoom(this.view.span / (this.build.actions.seconds[action] * 4 || SHORTEST_VIEW));
    this.view.centre(action);
    this.redraw();
    byId("timeline").scrollIntoView();
    this.canvas.focus({ preventScroll: true });
  }

  redraw() {
    if (!this.#pending) requestAnimationFrame(() => this.#paint());
    this.#pending = true;
  }

  #paint() {
    const { view } = this;
    this.#pending = false;
    view.width = this.canvas.clientWidth;
    this.painter.paint(view, this.selected);
    byId("range").value = [view.from, view.to].map((end) => moment(end, view.span / 30, view.to)).join(" to ");
  }

  #isInView(action) {
    const { view, build } = this, y = view.y(action);
    return build.end(action) >= view.from && build.actions.start[action] <= view.to && y >= LANES_TOP && y < view.height;
  }

  #describe() {
    const { build } = this, colours = new Set(build.byStart.map((action) => build.colour(action)));
    const entries = [...colours].sort().map((colour) => [swatch(colour), colour.replace("-kind", "")]);
    const outcomes = new Set(build.holds.map((hold) => hold.outcome));
    if (outcomes.has("released") || outcomes.has("warned")) entries.push([swatch("held-bar", "swatch hatched"), "held"]);
    if (outcomes.has("refused") || outcomes.has("reported")) entries.push([swatch("stopped-bar", "swatch thin"), "refused or unsafe"]);
    if (build.actions.earlyFor.some((other) => other !== null)) entries.push([span("early-mark", EARLY_MARK), "run early"]);
    if (build.pauses.length) entries.push([swatch("line"), "a pause, cut short"]);
    entries.push([swatch("card", "swatch outlined"), "on the critical path"]);
    byId("legend").append(...entries.map((entry) => element("li", {}, ...entry)));
  }

  #listen() {
    const { canvas, view } = this;
    const on = (target, type, handle) => target.addEventListener(type, (event) => (handle(event), this.redraw()));
    on(byId("zoom-in"), "click", () => this.#zoom(2));
    on(byId("zoom-out"), "click", () => this.#zoom(0.5));
    on(byId("zoom-fit"), "click", () => view.zoom(0));
    on(canvas, "keydown", (event) => this.#key(event));
    on(canvas, "wheel", (event) => this.#wheel(event));
    on(canvas, "dblclick", (event) => view.zoom(2, event.offsetX, event.offsetY));
    canvas.onpointerdown = (event) => {
      clearTimeout(this.#click);
      canvas.setPointerCapture(event.pointerId);
      this.#dragged = this.#pointers.size && Infinity;
      this.#pointers.set(event.pointerId, event);
    };
    canvas.onpointermove = (event) => (this.#pointers.has(event.pointerId) ? this.#drag(event) : this.#hover(event));
    canvas.onpointerup = canvas.onpointercancel = (event) => this.#pointers.delete(event.pointerId);
    canvas.onpointerleave = () => (byId("tooltip").hidden = true);
    canvas.onclick = (event) => {
      const action = this.#dragged < 5 && event.detail < 2 ? view.actionAt(event.offsetX, event.offsetY) : null;
      if (action !== null) this.#click = setTimeout(() => router.go(this.build.actionHref(action)), DOUBLE_CLICK);
    };
    new ResizeObserver(() => canvas.clientWidth !== view.width && this.redraw()).observe(canvas);
  }

  /** Towards the selected action, if there is one in view. */
  #zoom(factor) {
    const follows = this.selected !== null && this.#isInView(this.selected);
    this.view.zoom(factor);
    if (follows) this.view.centre(this.selected);
  }

  #key(event) {
    const { view, build } = this, stride = view.width / 5;
    const act = {
      "+": () => this.#zoom(2),
      "=": () => this.#zoom(2),
      "-": () => this.#zoom(0.5),
      0: () => view.zoom(0),
      ArrowLeft: () => view.move(-stride, 0),
      ArrowRight: () => view.move(stride, 0),
      ArrowUp: () => view.move(0, -3 * BAR_HEIGHT),
      ArrowDown: () => view.move(0, 3 * BAR_HEIGHT),
      n: () => this.#step(build.byStart, 1),
      p: () => this.#step(build.byStart, -1),
      c: () => this.#step(build.criticalActions, 1),
      C: () => this.#step(build.criticalActions, -1),
      Enter: () => byId("inspector").focus(),
    }[event.key];
    if (!act || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    act();
  }

  #step(actions, direction) {
    const index = actions.indexOf(this.selected);
    const next = actions.at(index < 0 ? Math.min(direction, 0) : (index + direction) % actions.length);
    if (next !== undefined) router.go(this.build.actionHref(next), { replace: index >= 0 });
  }

  /** A plain turn of the wheel is left to scroll the page. A pinch on a touchpad comes as one with Ctrl. */
  #wheel(event) {
    const unit = event.deltaMode ? 30 : 1, sideways = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
    if (event.ctrlKey || event.metaKey) {
      this.view.zoom(2 ** clamp((-event.deltaY * unit) / 60, -0.6, 0.6), event.offsetX, event.offsetY);
    } else if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY)) {
      this.view.move(sideways * unit, 0);
    } else return;
    event.preventDefault();
    byId("tooltip").hidden = true;
  }

  /** One pointer moves the view, and two zoom it. */
  #drag(event) {
    const last = this.#pointers.get(event.pointerId);
    const other = [...this.#pointers.values()].find((pointer) => pointer !== last);
    const distance = (one) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY) || 1;
    if (other) this.view.zoom(distance(event) / distance(last), other.offsetX, other.offsetY);
    else this.view.move(last.clientX - event.clientX, last.clientY - event.clientY);
    this.#dragged += Math.hypot(last.clientX - event.clientX, last.clientY - event.clientY);
    this.#pointers.set(event.pointerId, event);
    byId("tooltip").hidden = true;
    this.redraw();
  }

  #hover(event) {
    const action = this.view.actionAt(event.offsetX, event.offsetY), tooltip = byId("tooltip");
    tooltip.hidden = action === null;
    this.canvas.style.cursor = action === null ? "" : "pointer";
    if (action === null) return;
    const { build } = this, { name, kind, target } = build.actions;
    const facts = [kind[action], target[action], build.times(action), build.remark(action)];
    tooltip.replaceChildren(element("b", {}, name[action]), facts.filter(Boolean).join(" · "));
    tooltip.style.left = "0";
    tooltip.style.left = `${clamp(event.clientX + 12, 0, innerWidth - tooltip.offsetWidth - 20)}px`;
    tooltip.style.top = `${event.clientY - tooltip.offsetHeight - 10}px`;
  }
}
