// Puts the parts together.

const THEME_KEY = "inkdry-theme";
const root = document.documentElement;
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const isDark = () => (root.dataset.theme ? root.dataset.theme === "dark" : systemIsDark.matches);

/** A page that a CI server shows in a sandbox has no storage. */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

async function copy(button) {
  const text = button.parentElement.querySelector("pre, code");
  try {
    await navigator.clipboard.writeText(text.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(text); // a page served over plain HTTP has no clipboard
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

/** Goes to a section or a finding. */
function reveal(place) {
  for (let folded = place.closest("details"); folded; folded = folded.parentElement.closest("details")) folded.open = true;
  place.scrollIntoView();
  (place.matches("details") ? place.firstElementChild : place).focus({ preventScroll: true });
}

function start(build) {
  const timeline = new Timeline(build), inspector = new Inspector(build, timeline), search = new Search(build);
  const repaint = () => (timeline.painter.readTheme(), timeline.redraw());
  listTimes(build);
  systemIsDark.onchange = repaint;
  byId("theme").onclick = () => {
    root.dataset.theme = isDark() ? "light" : "dark";
    withStorage((storage) => storage.setItem(THEME_KEY, root.dataset.theme));
    repaint();
  };
  byId("close").onclick = () => inspector.close();
  addEventListener("click", ({ target }) => target.matches?.(".copy") && copy(target));
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") inspector.close();
    if (event.key === "/" && event.target !== search.input && !event.ctrlKey && !event.metaKey) {
      event.preventDefault();
      if (inspector.isSheet) inspector.close();
      search.focus();
    }
  });
  router.start(async (visit, isReturn) => {
    const { focused } = visit, place = document.querySelector(`main #${CSS.escape(visit.kind || "-")}`);
    search.show(visit.query);
    await inspector.follow(visit);
    if (visit !== router.visit) return;
    if (isReturn) (focused.isConnected ? focused : search.input).focus({ preventScroll: true });
    else if (visit.kind === "search") search.focus();
    else if (place) reveal(place);
    inspector.uncover();
  });
}

const theme = withStorage((storage) => storage.getItem(THEME_KEY));
if (theme) root.dataset.theme = theme;
byId("unscripted").textContent = "Unpacking the timeline…";
try {
  const build = await Build.open();
  root.dataset.ready = "";
  start(build);
} catch (error) {
  delete root.dataset.ready;
  byId("unscripted").textContent = `The timeline and the search cannot be shown in this browser: ${error}`;
  throw error;
}
