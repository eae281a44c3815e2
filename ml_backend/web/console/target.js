import { $, count, el, hint, isEdited, onSubmit, render, saveSettings, table } from "./dom.js";

const inPercent = (share) => (share == null ? "" : +(100 * share).toFixed(4));

let choices = [];

/** What the target that is typed in would take, before it is set. */
function showCost() {
  const { target, confidence } = $("#target").elements, wanted = (target.value || target.placeholder) / 100;
  const below = choices.findLast((choice) => choice.target <= wanted + 1e-9), above = choices.find((choice) => choice.target >= wanted - 1e-9);
  const costs = [...new Set([below, above])].filter(Boolean).map((choice) => `${inPercent(choice.target)}% probably takes ${choice.summary}.`);
  const dearer = +confidence.value > +confidence.defaultValue || [...$("#target").querySelectorAll("[data-name]")].some((input) => input.value);
  $("#target-cost").textContent = choices.length === 0
    ? "What it takes is shown once experts have labelled ten picks. At worst they label every image."
    : [...costs, !above && "A higher target can take every image.", dearer && "Being surer, or finding classes, takes more."].filter(Boolean).join(" ");
}

export function setUpTarget(project) {
  const form = $("#target");
  form.addEventListener("input", showCost);
  onSubmit(form, async ({ name }, { target, confidence }) => {
    if (name === "remove") return saveSettings(project, form, { target: null });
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
  choices = outlook?.choices ?? [];
  remove.hidden = settings.target == null;
  render($("#target .scroll"), [classes, settings.recall], () => classes.map(([name]) => el("label", {}, name,
    el("input", { "data-name": name, type: "number", min: 1, max: 100, step: "any", value: inPercent(settings.recall[name]) }))));
  showCost();
  $("#certify").hidden = settings.target != null && !$("#certify").elements.plan.hidden;

  render($("#outlook"), [outlook, progress, done], () => [
    el("h3", {}, "Estimated accuracy of the whole set"),
    outlook && el("div", { class: "figure" }, `${Math.floor(1000 * outlook.accuracy + 1e-6) / 10}%`),
    hint(outlook
      ? `Going by the scores, about ${count(outlook.wrong)} of the labels would be wrong. People's labels are included.`
      : "Known once experts have labelled ten picks."),
    !done && progress?.effort && el("p", {}, "Your target probably takes ", el("strong", {}, progress.effort.summary), "."),
    outlook && table(["To certify", "Probably takes"], outlook.choices.map(({ target, summary }) => [`${inPercent(target)}%`, summary])),
  ]);
}
