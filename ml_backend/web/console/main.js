import { LoggedOut, Project, pause, send } from "./backend.js";
import { setUpControls, showControls } from "./controls.js";
import { $, el, fill, hint, onSubmit } from "./dom.js";
import { showInsights } from "./insights.js";
import { EmbeddingMap } from "./map.js";
import { setUpMending, showMending } from "./mending.js";
import { showProgress } from "./progress.js";
import { setUpTarget, showTarget } from "./target.js";

const POLL_MILLISECONDS = 1000;
// Insights are costly, so after working them out the page rests for several times as long.
const REST_FACTOR = 4;

function showOnly(view) {
  for (const id of ["#login", "#projects", "#project"]) $(id).hidden = id !== view;
  $("#log-out").hidden = view === "#login";
}

/** Repeat `step` while the page is in view, showing its failures, until the session ends. */
async function keepDoing(step) {
  for (;; await pause(POLL_MILLISECONDS)) {
    if (document.hidden) continue;
    try {
      await step();
      $("#offline").hidden = true;
    } catch (error) {
      if (error instanceof LoggedOut) return showOnly("#login");
      fill($("#offline"), error.message).hidden = false;
    }
  }
}

async function listProjects() {
  const statuses = await (await send("GET", "api/projects/")).json();
  if (statuses.length === 1) return location.replace(`?project=${statuses[0].project}`);
  const entries = statuses.flatMap(({ project, title, next_step }) => [
    el("a", { href: `?project=${project}` }, title || `Project ${project}`),
    hint(next_step),
  ]);
  fill($("#projects"), el("h2", {}, "Projects"), entries.length ? entries : hint("None is connected. Run `aicl connect PROJECT_ID`."));
  showOnly("#projects");
  await pause(10 * POLL_MILLISECONDS);
}

function watchProject(project) {
  const map = new EmbeddingMap(project);
  let described = null, working = false;

  async function loadInsights() {
    const [insights, points] = await Promise.all([project.call("GET", "/insights"), project.call("GET", "/map")]);
    showInsights(insights, project);
    map.show(points);
  }

  async function refreshInsights(isFirst) {
    const started = Date.now();
    working = true;
    fill($("#working"), "Updating…").hidden = false;
    try {
      if (isFirst) await loadInsights();
      await project.run("insights", "/insights");
      await loadInsights();
      $("#working").hidden = true;
    } catch (error) {
      fill($("#working"), error.message);
    }
    await pause(REST_FACTOR * (Date.now() - started));
    working = false;
  }

  setUpControls(project);
  setUpMending(project);
  setUpTarget(project);
  showInsights(null, project);
  keepDoing(async () => {
    const status = await project.call("GET");
    document.title = `${fill($("#title"), status.title || `Project ${project.id}`).textContent} · AICL`;
    try {
      const [settings, outline, versions] = await Promise.all(["/settings", "/outline", "/versions"].map((path) => project.call("GET", path)));
      project.url = outline.url;
      Object.assign($("#open-project"), { href: outline.url, hidden: false });
      showControls(status, settings, outline.classes, versions);
      showMending(status, outline.controls);
      showTarget(status, settings, outline.classes);
    } finally {
      // Only now, so that no form can be used before it has its values; but also if the config is at fault.
      showProgress(status, project);
      showOnly("#project");
    }

    const { embedding, labelling, preannotation, encoder_version } = status;
    const state = JSON.stringify([embedding.done, labelling, preannotation.done, preannotation.mean_score, encoder_version, status.label_problems, status.target?.summary, status.done]);
    if (embedding.done && state !== described && !working) {
      refreshInsights(described === null);
      described = state;
    }
  });
}

onSubmit($("#login"), async (_, { password }) => {
  await send("POST", "session", { password: password.value });
  location.reload();
});
$("#log-out").addEventListener("click", async () => {
  await send("DELETE", "session");
  location.reload();
});

const projectId = parseInt(new URLSearchParams(location.search).get("project"), 10);
if (projectId) watchProject(new Project(projectId));
else keepDoing(listProjects);
