// Draws one view of the timeline: the axis, the critical path, and under them the lanes of each host.

const AXIS_HEIGHT = 24, TITLE_HEIGHT = 20, BAR_HEIGHT = 22, MARGIN = 12;
const LANES_TOP = AXIS_HEIGHT + TITLE_HEIGHT + BAR_HEIGHT + 8;
const LEAST_LABELLED = 28; // pixels
const EARLY_MARK = "«";
const COLOURS = [
  "card", "sunken", "line", "ink", "faint", "link", "held-bar", "held-ground", "stopped-bar", "critical", "on-bar",
  "compile", "link-kind", "archive", "tablegen", "custom", "failed",
];

class Painter {
  constructor(build, canvas) {
    this.build = build;
    this.canvas = canvas;
    this.context = canvas.getContext("2d");
    this.readTheme();
  }

  /** A property's own text is `light-dark(...)`, which a canvas does not take. */
  readTheme() {
    const style = getComputedStyle(this.canvas);
    const resolved = (name) => ((this.canvas.style.color = `var(--${name})`), style.color);
    this.colours = Object.fromEntries(COLOURS.map((name) => [name, resolved(name)]));
    this.colours.hatching = this.#hatching();
    this.font = `12px ${style.fontFamily}`;
  }

  /** Waiting is drawn hatched, so that it is not taken for work. */
  #hatching() {
    const tile = element("canvas", { width: 8, height: 8 }), context = tile.getContext("2d");
    context.fillStyle = this.colours["held-ground"];
    context.fillRect(0, 0, 8, 8);
    context.strokeStyle = this.colours["held-bar"];
    context.lineWidth = 1.5;
    context.stroke(new Path2D("M-1 9L9 -1M-1 1L1 -1M7 9L9 7"));
    return this.context.createPattern(tile, "repeat");
  }

  paint(view, selected) {
    const { canvas, context } = this, scale = devicePixelRatio;
    canvas.width = view.width * scale;
    canvas.height = view.height * scale;
    context.scale(scale, scale);
    context.font = this.font;
    context.textBaseline = "middle";
    this.view = view;
    this.#axis();
    this.#criticalPath(selected);
    context.beginPath();
    context.rect(0, LANES_TOP, view.width, view.height);
    context.clip();
    this.#lanes(selected);
  }

  #fill(colour, ...box) {
    this.context.fillStyle = this.colours[colour];
    this.context.fillRect(...box);
  }

  #write(colour, text, x, y) {
    this.context.fillStyle = this.colours[colour];
    this.context.fillText(text, x, y);
  }

  #axis() {
    const { view } = this, step = view.tickStep();
    for (let tick = Math.ceil(view.from / step); tick * step <= view.to; tick++) {
      const x = Math.round(view.x(tick * step)), label = moment(tick * step, step, view.to);
      this.#fill("line", x, 6, 1, view.height);
      if (x + this.context.measureText(label).width + 6 < view.width) this.#write("faint", label, x + 4, 13);
    }
    for (const [start, end] of this.build.pauses) {
      this.#fill("line", view.x(start), AXIS_HEIGHT, view.x(end) - view.x(start), view.height);
    }
    this.#fill("line", 0, AXIS_HEIGHT, view.width, 1);
    this.#fill("line", 0, LANES_TOP - 1, view.width, 1);
  }

  #title(text, top) {
    this.#fill("card", MARGIN - 2, top + 3, this.context.measureText(text).width + 6, TITLE_HEIGHT - 4);
    this.#write("faint", text, MARGIN, top + TITLE_HEIGHT / 2 + 1);
  }

  #criticalPath(selected) {
    const top = AXIS_HEIGHT + TITLE_HEIGHT;
    this.#title("Critical path", AXIS_HEIGHT);
    for (const { action, start, end } of this.view.criticalParts) {
      const box = this.#box(start, end, top, BAR_HEIGHT - 2);
      if (!box) continue;
      this.#fill(this.build.colour(action), ...box);
      if (box[2] > 4) this.#outline("card", box, 1); // a nested job lies over its parent
      this.#label(action, box);
      if (action === selected) this.#outline("link", box, 3);
    }
  }

  #lanes(selected) {
    const { build, view } = this, { start } = build.actions;
    const height = view.laneHeight > 5 ? view.laneHeight - 2 : view.laneHeight * 0.85;
    const boxOf = (action, from = start[action], to = build.end(action)) => this.#box(from, to, view.y(action), height);
    for (const action of build.byStart) {
      const box = boxOf(action);
      if (box) this.#fill(build.colour(action), ...box);
    }
    for (const hold of build.holds) {
      const box = boxOf(hold.action, hold.start, hold.end);
      if (!box) continue;
      this.#fill(box[2] > 4 && height > 4 ? "hatching" : "held-bar", box[0], box[1], Math.max(box[2], 2), box[3]);
      if (hold.outcome === "refused" || hold.outcome === "reported") this.#fill("stopped-bar", box[0] + box[2] - 2, box[1], 4, box[3]);
    }
    for (const action of build.byStart) if (build.actions.earlyFor[action] !== null) this.#earlyRun(action, boxOf(action));
    for (const action of height >= 12 ? build.byStart : []) {
      const hold = build.holdsOf(action).at(-1), afterHold = hold && boxOf(action, hold.end);
      this.#label(action, afterHold?.[2] > 3 * LEAST_LABELLED ? afterHold : boxOf(action));
    }
    for (const action of build.criticalActions) this.#outline("critical", boxOf(action), 1.25);
    if (selected !== null) this.#outline("link", boxOf(selected), 3);
    build.hosts.forEach(([host], index) => {
      this.#title(build.hosts.length > 1 ? host || "unnamed host" : "All actions", view.hostTop(index));
    });
    this.#pauseLabels();
    this.#scrollbar();
  }

  /** A dashed line ties it to the held action in whose place it ran. */
  #earlyRun(action, box) {
    const { context, view } = this, held = this.build.actions.earlyFor[action];
    if (!box) return;
    this.#fill("held-bar", box[0], box[1], Math.min(4, box[2]), box[3]);
    if (held < 0) return;
    context.setLineDash([2, 2]);
    context.strokeStyle = this.colours.faint;
    context.lineWidth = 1;
    context.stroke(new Path2D(`M${Math.floor(box[0]) + 0.5} ${view.y(held) + box[3] / 2}V${box[1] + box[3] / 2}`));
    context.setLineDash([]);
  }

  /** [x, y, width, height], cut to the canvas, or null if none of it shows. */
  #box(start, end, y, height) {
    const { view } = this;
    if (end < view.from - view.overhang || start > view.to + view.overhang || y > view.height || y + height < 0) return null;
    const left = Math.max(view.x(start), -4), width = Math.min(view.x(end), view.width + 4) - left;
    return [left, y, width > 3 ? width - 1 : Math.max(width, 0.75), height];
  }

  #outline(colour, box, width) {
    if (!box) return;
    this.context.strokeStyle = this.colours[colour];
    this.context.lineWidth = width;
    this.context.strokeRect(...box);
  }

  #label(action, box) {
    if (!box || box[2] < LEAST_LABELLED) return;
    const [x, y, width, height] = box, left = Math.max(x, 0) + 5, room = x + width - left - 3;
    const mark = this.build.actions.earlyFor[action] === null ? "" : `${EARLY_MARK} `;
    const name = mark + baseName(this.build.actions.name[action]), needed = this.context.measureText(name).width;
    const fitting = needed <= room ? name : `${name.slice(0, Math.max(0, (name.length * room) / needed - 2))}…`;
    this.context.fillStyle = this.colours["on-bar"];
    if (fitting.length > 2 || fitting === name) this.context.fillText(fitting, left, y + height / 2 + 1, room);
  }

  #pauseLabels() {
    const { view, context } = this;
    for (const [start, end, seconds] of this.build.pauses) {
      if (view.x(end) - view.x(start) < 12) continue;
      context.save();
      context.translate(view.x((start + end) / 2), LANES_TOP + 6);
      context.rotate(Math.PI / 2);
      this.#write("ink", `${duration(seconds)} idle`, 0, 0);
      context.restore();
    }
  }

  #scrollbar() {
    const { view } = this, room = view.height - LANES_TOP, share = room / view.lanesHeight;
    if (share < 0.999) this.#fill("faint", view.width - 5, LANES_TOP + view.scroll * share, 3, room * share);
  }
}
