// Puts the parts together. The address says what the inspector shows, so Back works and a link can be passed on.

const root = document.documentElement;
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const isDark = () => (root.dataset.theme ? root.dataset.theme === "dark" : systemIsDark.matches);

async function copy(button) {
  const text = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(text.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(text); // a page served over plain HTTP has no clipboard
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

function reveal(finding) {
  for (let folded = finding; folded; folded = folded.parentElement.closest("details")) folded.open = true;
  requestAnimationFrame(() => finding?.scrollIntoView());
}

function start(build) {
  const timeline = new Timeline(build), inspector = new Inspector(build, timeline), search = new Search(build);
  const repaint = () => (timeline.painter.readTheme(), timeline.redraw());
  const follow = () => {
    if (/^#finding-\d+$/.test(location.hash)) reveal(byId(location.hash.slice(1)));
    if (location.hash === "#search") search.focus();
    inspector.follow(location.hash);
  };
  systemIsDark.onchange = repaint;
  byId("theme").onclick = () => ((root.dataset.theme = isDark() ? "light" : "dark"), repaint());
  byId("close").onclick = () => inspector.close();
  addEventListener("hashchange", follow);
  addEventListener("click", ({ target }) => target.matches?.(".copy") && copy(target));
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") inspector.close();
    if (event.key === "/" && event.target !== search.input && !event.ctrlKey && !event.metaKey) {
      event.preventDefault();
      search.focus();
    }
  });
  follow();
}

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
