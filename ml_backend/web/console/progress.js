import { $, bar, el, hint, render } from "./dom.js";

export function showProgress(status, project) {
  $("#next-step").textContent = status.next_step;
  render($("#stages"), status.stages, (stages) => stages.map(stage));
  render($("#remarks"), [status.remarks, status.embedding.failures, project.url], ([remarks, failures]) => [
    remarks.map(({ kind, text }) => el("p", { class: `notice ${kind}` }, text)),
    failures.map(({ task, address, cause }) =>
      el("p", { class: "notice warning" },
        el("a", { href: project.taskUrl(task), target: "_blank" }, `Task ${task}`), ` (${address}): ${cause}.`)),
  ]);
  const lmmFailed = status.lmm?.stopped || Object.keys(status.lmm?.failures ?? {}).length;
  $("#retry").hidden = !(status.embedding.failed || status.errors.length || lmmFailed);
}

function stage({ name, share, amount, details }) {
  return el("div", { class: "stage" }, el("div", {}, el("strong", {}, name), amount), bar(share), hint(details.join(" · ")));
}
