// Lists where the time went: the critical path with and without needless dependencies, the work, the waiting,
// and the causes of the last build.

const MOST_RANKED = 8, STEPS_AT_FIRST = 12;

function listTimes(build) {
  const { work, held } = build.actions;
  const longest = build.critical.reduce((most, { seconds }) => Math.max(most, seconds), 0);
  byId("critical")?.append(...pathList(build, build.critical, longest));
  byId("narrowed")?.append(...pathList(build, build.narrowed, longest));
  for (const [card, seconds] of [[byId("slowest"), work], [byId("held"), held]]) {
    const ranked = [...seconds.keys()].filter((action) => seconds[action] > 0).sort((one, other) => seconds[other] - seconds[one]);
    const row = (action) => measured(build, action, seconds[action], seconds[ranked[0]], seconds === held);
    card.append(pagedList(ranked, row, MOST_RANKED));
    card.hidden = !ranked.length;
  }
  const causeRow = (cause) => withBar(build.causeRow(cause), cause.seconds, build.causes[0].seconds, "compile");
  byId("causes")?.append(pagedList(build.causes, causeRow, MOST_RANKED));
}

/** The rows add up to the length of the path. `scale` is the seconds of a full bar. */
function pathList(build, steps, scale) {
  const longest = steps.reduce((most, step) => (step.seconds > most.seconds ? step : most), steps[0]);
  const row = (step) => {
    const link = measured(build, step.action, step.seconds, scale);
    if (step === longest && steps.length > 1) link.lastChild.prepend(span("tag", "longest"), " ");
    return link;
  };
  const list = pagedList(steps, row, STEPS_AT_FIRST);
  if (!longest || list.querySelector(".tag") || steps.length === 1) return [list];
  const { name } = build.actions, link = element("a", { href: build.actionHref(longest.action) }, name[longest.action]);
  return [element("p", { className: "remark" }, "The longest step, further down, is ", link, "."), list];
}

function measured(build, action, seconds, scale, isHeld = false) {
  return withBar(build.actionLink(action, duration(seconds)), seconds, scale, isHeld ? "held" : build.colour(action));
}

function withBar(row, seconds, scale, colour) {
  row.className = "measured";
  row.style.setProperty("--share", Math.min(1, seconds / (scale || 1)));
  row.style.setProperty("--colour", `var(--${colour})`);
  return row;
}
