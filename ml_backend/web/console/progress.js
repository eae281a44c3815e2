import { $, bar, button, el, hint, render } from "./dom.js";
import { forManagers } from "./wording.js";

export function showProgress(status, project) {
  $("#next-step").textContent = forManagers(status.next_step);
  render($("#actions"), [nextAction(status), status.connected, project.url], ([next]) => actions(next, project));
  render($("#stages"), status.stages, (stages) => stages.map(stage));
  render($("#remarks"), [status.remarks, status.embedding.failures, project.url], ([remarks, failures]) => [
    remarks.map(({ kind, text }) => el("p", { class: `notice ${kind}` }, forManagers(text))),
    failures.map(({ task, address, cause }) =>
      el("p", { class: "notice warning" },
        el("a", { href: project.taskUrl(task), target: "_blank" }, `Task ${task}`), ` (${address}): `, forManagers(`${cause}.`))),
  ]);
  const { lmm } = status, lmmFailed = lmm && !lmm.off && (lmm.stopped || Object.keys(lmm.failures).length);
  $("#retry").hidden = !(status.embedding.failed || status.errors.length || lmmFailed);
  $("#reconnect").hidden = status.connected && !status.ordering_problem && !status.errors.length;
}

/** The button that goes with the status's next step. */
function nextAction({ connected, tasks, done, target, labelling, preannotation, audits }) {
  if (!connected) return null;
  if (!tasks) return "add";
  if (done) return "download";
  if (labelling.queued || audits.at(-1)?.state === "running") return "label";
  if (target) return target.checks ? "grid" : target.queued ? "label" : null;
  return preannotation.done ? "grid" : labelling.labelled ? "download" : null;
}

function actions(next, project) {
  const style = (name) => `button ${name === next ? "" : "quiet"}`;
  const goTo = (form) => () => {
    $(form).scrollIntoView({ behavior: "smooth", block: "center" });
    $(form).querySelector("input, button").focus({ preventScroll: true });
  };
  const all = {
    add: next === "add" && button("Add images", goTo("#add-images"), { class: "" }),
    download: next === "download" && button("Go to the downloads", goTo("#results"), { class: "" }),
    label: project.url && el("a", { class: style("label"), href: project.url, target: "_blank", rel: "noreferrer" }, "Open in Label Studio"),
    grid: el("a", { class: style("grid"), href: `grid.html?project=${project.id}` }, "Review in the grid"),
  };
  return [all[next], Object.entries(all).filter(([name]) => name !== next).map(([, element]) => element)];
}

function stage({ name, share, amount, details }) {
  return el("div", { class: "stage" }, el("div", {}, el("strong", {}, name), amount), bar(share), hint(details.join(" · ")));
}
