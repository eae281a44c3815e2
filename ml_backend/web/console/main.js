import { LoggedOut, NotAllowed, Project, pause } from "./backend.js";
import { setUpControls, showControls } from "./controls.js";
import { $, fill, showFailure } from "./dom.js";
import { setUpDownloads } from "./downloads.js";
import { showInsights } from "./insights.js";
import { logIn, setUpLogOut } from "./login.js";
import { EmbeddingMap } from "./map.js";
import { setUpMending, showMending } from "./mending.js";
import { showPeople } from "./people.js";
import { showProgress } from "./progress.js";
import { setUpProjects, showProjects } from "./projects.js";
import { setUpTarget, showTarget } from "./target.js";
import { setUpAddingImages } from "./uploads.js";

const POLL_MILLISECONDS = 1000;
// Insights are costly, so after working them out the page rests for several times as long.
const REST_FACTOR = 4;

/** Repeat `step` while the page is in view, showing its failures. */
async function keepDoing(step, milliseconds = POLL_MILLISECONDS) {
  for (;;) {
    try {
      if (!document.hidden) await step();
      $("#offline").hidden = true;
      $("#log-out").hidden = false;
    } catch (error) {
      if (error instanceof LoggedOut) {
        $("#loading").hidden = true;
        await logIn();
        continue;
      }
      if (error instanceof NotAllowed) return location.replace(`grid.html${location.search}`);
      showFailure(error);
    }
    $("#loading").hidden = true;
    await pause(milliseconds);
  }
}

function watchProject(project) {
  const map = new EmbeddingMap(project);
  let described = null, working = false;

  async function loadInsights() {
    const [insights, points, people] = await Promise.all(["/insights", "/map", "/people"].map((path) => project.call("GET", path)));
    showInsights(insights, project);
    map.show(points);
    showPeople(people);
  }

  async function refreshInsights(isFirst) {
    const started = Date.now();
    working = true;
    try {
      if (isFirst) await loadInsights();
      await project.run("insights", "/insights");
      await loadInsights();
      $("#working").hidden = true;
    } catch (error) {
      fill($("#working"), error.message);
      described = "";
    }
    await pause(Math.max(REST_FACTOR * (Date.now() - started), described ? 0 : 10 * POLL_MILLISECONDS));
    working = false;
  }

  for (const setUp of [setUpControls, setUpMending, setUpTarget, setUpDownloads, setUpAddingImages]) setUp(project);
  showInsights(null, project);
  showPeople([]);
  keepDoing(async () => {
    const status = await project.call("GET");
    document.title = `${fill($("#title"), status.title || `Project ${project.id}`).textContent} · AICL`;
    try {
      const [settings, outline, versions] = await Promise.all(["/settings", "/outline", "/versions"].map((path) => project.call("GET", path)));
      project.url = outline.url;
      showControls(status, settings, outline.classes, versions);
      showMending(status, outline.controls);
      showTarget(status, settings, outline.classes);
    } finally {
      // Only now, so that no form can be used before it has its values; but also if the config is at fault.
      showProgress(status, project);
      $("#project").hidden = false;
    }
    const { embedding, labelling, preannotation, encoder_version } = status;
    const state = JSON.stringify([embedding.done, labelling, preannotation.done, preannotation.mean_score, encoder_version, status.label_problems, status.target?.summary, status.done]);
    if (embedding.done && state !== described) {
      if (described !== "" || !working) fill($("#working"), "Updating…").hidden = false;
      if (working) return;
      refreshInsights(described === null);
      described = state;
    }
  });
}

setUpLogOut();
const projectId = parseInt(new URLSearchParams(location.search).get("project"), 10);
if (projectId) {
  watchProject(new Project(projectId));
} else {
  setUpProjects();
  keepDoing(showProjects, 5 * POLL_MILLISECONDS);
}
