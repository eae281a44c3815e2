import { download, send } from "./backend.js";
import { $, count, el, hint, isEdited, onSubmit, render, saveSettings, table } from "./dom.js";

const inPercent = (share) => (share == null ? "" : +(100 * share).toFixed(4));

export function setUpTarget(project) {
  const form = $("#target");
  onSubmit(form, async ({ name }, { target, confidence }) => {
    if (name === "remove") return saveSettings(project, form, { target: null });
    if (name === "report") {
      await project.catchUp();
      return `Downloaded ${await download(await send("GET", `${project.path}/report`), `project-${project.id}-report.html`)}.`;
    }
    const recall = [...form.querySelectorAll("[data-name]")].filter(isEdited);
    return saveSettings(project, form, {
      ...((isEdited(target) || !target.value) && { target: `${target.value || target.placeholder}%` }),
      ...(isEdited(confidence) && { confidence: `${confidence.value}%` }),
      recall: Object.fromEntries(recall.map((input) => [input.dataset.name, input.value && `${input.value}%`])),
    });
  });
}

export function showTarget({ outlook, target: progress, done }, settings, classes) {
  const { target, confidence, remove } = $("#target").elements;
  [target.defaultValue, confidence.defaultValue] = [settings.target, settings.confidence].map(inPercent);
  remove.hidden = settings.target == null;
  render($("#target .scroll"), [classes, settings.recall], () => classes.map(([name]) => el("label", {}, name,
    el("input", { "data-name": name, type: "number", min: 1, max: 100, step: "any", value: inPercent(settings.recall[name]) }))));
  $("#certify").hidden = settings.target != null && !$("#certify").elements.start.hidden;

  render($("#outlook"), [outlook, progress, done], () => [
    el("h3", {}, "Estimated accuracy of the whole set"),
    outlook && el("div", { class: "figure" }, `${Math.floor(1000 * outlook.accuracy + 1e-6) / 10}%`),
    hint(outlook
      ? `Going by the scores, about ${count(outlook.wrong)} labels are wrong. People's labels are included.`
      : "Known once experts have labelled ten picks."),
    !done && progress?.effort && el("p", {}, "Your target probably takes ", el("strong", {}, progress.effort.summary), "."),
    outlook && table(["To certify", "Probably takes"], outlook.choices.map(({ target, summary }) => [`${inPercent(target)}%`, summary])),
  ]);
}
