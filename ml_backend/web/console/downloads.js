import { download, send } from "./backend.js";
import { $, onSubmit } from "./dom.js";

// The size of a ZIP file with nothing in it.
const EMPTY_ZIP_BYTES = 22;

export function setUpDownloads(project) {
  async function get(path) {
    await project.catchUp();
    return send("GET", project.path + path);
  }

  /** Each filter is a name, a value and the words for it in the file's name. */
  async function exportLabels(kind, filters = []) {
    const used = filters.filter(([, value]) => value);
    const reply = await get(`/export/${kind}?${new URLSearchParams(used.map(([name, value]) => [name, value]))}`);
    const blob = await reply.blob(), summary = reply.headers.get("X-Aicl-Summary");
    if (summary.startsWith("0 ") || (kind === "zip" && blob.size <= EMPTY_ZIP_BYTES)) {
      throw new Error(`No ${kind === "zip" ? "labelled image" : "task"} matches, so nothing was downloaded.`);
    }
    return `Downloaded ${download(blob, `${[`project-${project.id}`, ...used.map(([, , words]) => words)].join("-")}.${kind}`)}: ${summary}`;
  }

  const FILES = { report: "report.html", model: "model.aicl" };
  onSubmit($("#results"), async ({ name }) => {
    if (name === "labels") return exportLabels("csv");
    return `Downloaded ${download(await (await get(`/${name}`)).blob(), `project-${project.id}-${FILES[name]}`)}.`;
  });

  onSubmit($("#export"), (_, { kind, source, min_score, certified, probabilities }) => exportLabels(kind.value, [
    ...source.value.split(",").map((name) => ["source", name, name]),
    ["min_score", min_score.value && `${min_score.value}%`, `from-${min_score.value}`],
    ["certified", certified.checked, "certified"],
    ["probabilities", probabilities.checked, "probabilities"],
  ]));
}
