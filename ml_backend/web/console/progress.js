import { $, bar, count, dollars, el, hint, percent, render } from "./dom.js";

export function showProgress(status, project) {
  $("#next-step").textContent = status.next_step;
  render($("#stages"), stages(status), (all) => all.map(stage));
  render($("#remarks"), [remarks(status), status.embedding.failures, project.url], ([notices, failures]) => [
    notices.map(([kind, text]) => el("p", { class: `notice ${kind}` }, text)),
    failures.map(({ task, address, cause }) =>
      el("p", { class: "notice warning" },
        el("a", { href: project.taskUrl(task), target: "_blank" }, `Task ${task}`), ` (${address}): ${cause}.`)),
  ]);
  const lmmFailed = status.lmm?.stopped || Object.keys(status.lmm?.failures ?? {}).length;
  $("#retry").hidden = !(status.embedding.failed || status.errors.length || lmmFailed);
}

function stages({ tasks, embedding, labelling, preannotation, lmm, audits, jobs, seconds_left }) {
  const some = (number, words) => number > 0 && `${count(number)} ${words}`;
  const left = (name) => name in seconds_left && `about ${duration(seconds_left[name])} left`;
  const audit = audits.at(-1), training = jobs.train?.result ?? {};
  return [
    ["Embedded", embedding.done, tasks, [some(embedding.failed, "failed"), embedding.encoder, embedding.device, left("embedding")]],
    ["Expert labels", labelling.labelled, labelling.budget,
      [some(labelling.reviewed, "more reviewed"), some(labelling.borrowed, "borrowed"), left("labelling")]],
    ["Pre-annotated", preannotation.done, preannotation.total,
      [!preannotation.started && "starts when the budget is spent", some(preannotation.outdated, "being updated"), left("preannotation")]],
    lmm && ["LMM answers", lmm.checks + lmm.answered, lmm.checks_wanted + lmm.wanted, [lmm.model, left("lmm")]],
    lmm?.spend_cap != null && ["LMM spend", lmm.spend, lmm.spend_cap, [], true],
    lmm?.request_cap != null && ["LMM requests", lmm.requests, lmm.request_cap, ["its price is unknown"]],
    audit?.state === "running" && ["Audit", audit.labelled, audit.size, [left("audit")]],
    jobs.train?.busy && ["Training", training.done ?? 0, training.total ?? 0, [training.stage]],
  ].filter(Boolean);
}

function stage([name, done, total, details, isMoney]) {
  const format = isMoney ? dollars : count;
  return el("div", { class: "stage" },
    el("div", {}, el("strong", {}, name), `${format(done)} of ${format(total)}`),
    bar(total && done / total),
    hint(details.filter(Boolean).join(" · ")));
}

function remarks({ errors, notes, lmm, audits, shifted, embedding }) {
  const unusable = Object.entries(lmm?.failures ?? {}).map(([cause, number]) => `${count(number)} ${cause}`);
  const judges = { vote: "vote", lmm: "LMM", combined: "combined" };
  const checks = Object.entries(lmm?.accuracy ?? {})
    .map(([name, { value, low, high }]) => `${judges[name]} ${percent(value)} (${percent(low)} to ${percent(high)})`);
  const unlisted = embedding.failed - embedding.failures.length;
  return [
    ...errors.map((error) => ["error", error]),
    ...audits.filter(({ state }) => state !== "running").map(({ state, summary }) => [state === "certified" ? "good" : "warning", summary]),
    shifted > 0 && ["warning", `The data has shifted: ${count(shifted)} later images resemble no example.`],
    checks.length > 0 && ["", `Right on the expert-labelled tasks: ${checks.join(", ")}.`],
    lmm?.stopped && ["warning", `LMM stopped: ${lmm.stopped}`],
    unusable.length > 0 && ["warning", `Unusable LMM answers, where the vote stands: ${unusable.join(", ")}.`],
    ...notes.map((note) => ["warning", note]),
    unlisted > 0 && ["warning", `${count(embedding.failed)} images failed. These are the first:`],
  ].filter(Boolean);
}

function duration(seconds) {
  if (seconds < 90) return `${Math.max(seconds, 1)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}
