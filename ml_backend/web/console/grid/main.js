import { LoggedOut, call, pause } from "../backend.js";
import { $, button, el, fill, hint, showFailure } from "../dom.js";
import { logIn, setUpLogOut } from "../login.js";
import { Palette } from "./palette.js";
import { Review } from "./review.js";
import { Saves } from "./saves.js";
import { pictures, spelled } from "./sheet.js";

const RETRY_MILLISECONDS = 3000;
const query = new URLSearchParams(location.search), projectId = parseInt(query.get("project"), 10);

/** A login ends when the backend restarts. The request is then made again after a new one, so no work is lost. */
async function callLoggedIn(method, path, ...rest) {
  for (;; await logIn()) {
    try {
      return await call(method, `api/grid/${path}`, ...rest);
    } catch (error) {
      if (!(error instanceof LoggedOut)) throw error;
      $("#loading").hidden = true;
    }
  }
}

async function listProjects() {
  const { projects } = await callLoggedIn("GET", "");
  if (projects.length === 1) return location.replace(`?project=${projects[0].project}`);
  fill($("#connected"), projects.map(({ project, title }) => el("a", { class: "card project", href: `?project=${project}` }, title || `Project ${project}`)),
    projects.length === 0 && hint("No project is ready for review yet. A manager can connect one."));
  $("#projects").hidden = false;
}

async function openProject() {
  const picture = (size) => (task, position) => `api/grid/${projectId}/${size}/${task}?position=${position}`;
  const project = {
    ...(await callLoggedIn("GET", projectId)),
    call: (method, path, ...rest) => callLoggedIn(method, projectId + path, ...rest),
    thumbnail: picture("thumbnails"),
  };
  const saves = new Saves(project);
  await saves.update();
  showHeader(project);

  function enlarge(tile) {
    if (!tile) return;
    const dialog = $("#enlarged"), large = pictures(picture("pictures"), tile), link = dialog.querySelector("a");
    fill(dialog.querySelector("h3"), [`Task ${tile.task}`, tile.question, spelled(tile.given ?? tile.labels)].filter(Boolean).join(" · "));
    // Label Studio would show the label that a blind check hides.
    Object.assign(link, { href: `${project.url}?task=${tile.task}`, hidden: Boolean(review.sheet?.page.blind) });
    large.querySelectorAll("img").forEach((image, position) => (image.style.background = `center / contain no-repeat url("${project.thumbnail(tile.task, position)}")`));
    dialog.querySelector(".pictures").replaceWith(large);
    if (!dialog.open) dialog.showModal();
  }

  const review = new Review(project, saves, enlarge);
  const palette = new Palette(project.controls, (...choice) => review.sheet?.assign(...choice), () => review.sheet?.toggleLeftOut());
  for (const action of ["confirm", "skip", "undo"]) $(`#${action}`).addEventListener("click", review[action]);
  $("#clear-search").addEventListener("click", () => (history.replaceState(null, "", `?project=${projectId}`), review.filters.search(null)));
  addEventListener("keydown", (event) => pressKey(event, review, palette, enlarge));
  // A clicked button must not keep the focus, or Enter would press it again instead of confirming.
  $("#review").addEventListener("click", ({ target, detail }) => detail > 0 && target.closest("button")?.blur());
  setUpLayout();
  $("#review").hidden = false;
  saves.follow();

  const selection = query.has("selection") && JSON.parse(sessionStorage.getItem("selection"));
  review.filters.search(selection?.project === projectId ? { ...selection, view: { tasks: selection.tasks } } : null);
}

function showHeader({ title, reviewer, is_manager, has_own_token }) {
  document.title = `${fill($("#title"), title || `Project ${projectId}`).textContent} · Review`;
  const useOwnToken = () => logIn({ tokenOnly: true }).then(() => location.reload());
  fill($("#reviewer"), `Saving as ${reviewer} `, !has_own_token && button("Not you?", useOwnToken));
  Object.assign($("#back"), { href: `./?project=${projectId}`, hidden: !is_manager });
}

function setUpLayout() {
  const size = $("#size"), resize = () => $("#tiles").style.setProperty("--size", `${(localStorage.tileSize = size.value)}px`);
  size.value = localStorage.tileSize ?? size.value;
  size.addEventListener("input", resize);
  resize();
  new ResizeObserver(() => $("#review").style.setProperty("--footer", `${$("footer").offsetHeight}px`)).observe($("footer"));
}

function pressKey(event, review, palette, enlarge) {
  const { sheet } = review, enlarged = $("#enlarged"), key = event.key.toLowerCase(), digit = /^(?:Digit|Numpad)(\d)$/.exec(event.code)?.[1];
  const ownKey = event.target.closest("input, select, #login") || (["enter", " "].includes(key) && event.target.closest("button, a, summary"));
  if (ownKey || event.ctrlKey || event.metaKey || event.altKey || (enlarged.open && ["enter", "escape", "s", "u", "m", "/"].includes(key))) return;
  const action = {
    arrowleft: () => sheet?.move(-1, 0),
    arrowright: () => sheet?.move(1, 0),
    arrowup: () => sheet?.move(0, -1),
    arrowdown: () => sheet?.move(0, 1),
    " ": () => sheet?.toggleMark(),
    escape: () => sheet?.unmark(),
    x: () => sheet?.toggleLeftOut(),
    e: () => (enlarged.open ? enlarged.close() : enlarge(sheet?.current)),
    m: () => review.moreLike(sheet?.current),
    "/": () => $("#find-class").focus(),
    enter: review.confirm,
    s: review.skip,
    u: review.undo,
  }[key] ?? (digit && (() => palette.pressDigit(digit, event.shiftKey)));
  if (!action) return;
  event.preventDefault();
  // A key that is held down must not confirm page after page.
  if (!event.repeat || key.startsWith("arrow")) action();
  if (enlarged.open) enlarge(sheet?.current);
}

setUpLogOut();
for (;; await pause(RETRY_MILLISECONDS)) {
  try {
    await (projectId ? openProject() : listProjects());
    [$("#loading").hidden, $("#offline").hidden, $("#log-out").hidden] = [true, true, false];
    break;
  } catch (error) {
    showFailure(error);
    [$("#loading").hidden, $("#log-out").hidden] = [true, false];
  }
}
