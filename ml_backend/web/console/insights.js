import { $, bar, count, el, hint, percent, render, table } from "./dom.js";

const SHOWN_FINDINGS = 3;

const heading = (text) => el("h3", {}, text);

export function showInsights(insights, project) {
  const { accuracy, reviewed, changed, confusions = [], curve = [], advice, classes = [] } = insights ?? {};
  render($("#accuracy"), [accuracy, reviewed, changed, confusions], () => [
    heading("Estimated accuracy of the pre-annotations"),
    accuracy && el("div", { class: "figure" }, percent(accuracy.value)),
    hint(accuracy
      ? `Likely ${percent(accuracy.low)} to ${percent(accuracy.high)}, going by their scores. Only an audit gives a guarantee.`
      : "Known once experts have labelled some picks."),
    reviewed > 0 && el("p", {}, `Annotators changed ${count(changed)} of the ${count(reviewed)} that they reviewed. They get the least certain first.`),
    confusions.length > 0 && [
      heading("Confusions among the examples"),
      table(["Labelled, and taken for", "Times"], confusions.slice(0, 5).map((c) => [`${c.labelled} → ${c.voted}`, count(c.count)])),
    ],
  ]);
  render($("#curve"), [curve, advice], () => [
    heading("The whole set's estimate, as labels came in"),
    curve.length > 1 ? [chart(curve), el("p", {}, advice)] : hint("Too few labels to say."),
  ]);
  render($("#classes"), classes, () => {
    const most = Math.max(1, ...classes.map(({ people, model }) => people + model));
    const rows = classes.map(({ name, people, model }) => [name, count(people), count(model), bar(people / most, model / most)]);
    return [heading("Classes"), el("div", { class: "scroll" }, table(["Class", "People", "Model", ""], rows))];
  });
  const { suspects = [], disputed = [], duplicates = [], duplicate_tasks, outliers = [] } = insights ?? {};
  render($("#findings"), [suspects, disputed, duplicates, outliers], () => [
    findings("Labels that look wrong", suspects, project),
    findings("Experts disagree", disputed, project),
    findings(duplicate_tasks ? `Near-duplicates (${count(duplicate_tasks)} surplus)` : "Near-duplicates", duplicates, project),
    findings("Outliers", outliers, project),
  ]);
}

function findings(title, found, project) {
  const link = (task) => el("a", { href: project.taskUrl(task), target: "_blank", title: `Task ${task}` },
    el("img", { loading: "lazy", src: project.thumbnail(task), alt: `Task ${task}` }));
  const figures = found.map(({ tasks, note }) => el("figure", {}, tasks.map(link), el("figcaption", {}, note)));
  const list = el("div", { class: "findings" }, figures.slice(0, SHOWN_FINDINGS));
  const more = figures.length > SHOWN_FINDINGS &&
    el("details", {}, el("summary", { class: "hint" }, `${figures.length - SHOWN_FINDINGS} more`), el("div", { class: "findings" }, figures.slice(SHOWN_FINDINGS)));
  return [heading(title), found.length ? list : hint("None found."), more];
}

function chart(curve) {
  const [left, right, top, bottom] = [38, 305, 10, 150];
  const most = curve.at(-1)[0], lowest = Math.min(Math.floor(10 * Math.min(...curve.map(([, share]) => share))) / 10, 0.8);
  const x = (labels) => left + ((right - left) * labels) / most;
  const y = (share) => bottom - ((bottom - top) * (share - lowest)) / (1 - lowest);
  const description = curve.map(([labels, share]) => `${percent(share)} with ${labels} labels`).join(", ");
  return el("svg", { class: "chart", viewBox: "0 0 320 185", role: "img", "aria-label": description },
    [lowest, (1 + lowest) / 2, 1].flatMap((share) => [
      el("line", { x1: left, x2: right, y1: y(share), y2: y(share) }),
      el("text", { x: left - 6, y: y(share) + 4, "text-anchor": "end" }, percent(share)),
    ]),
    el("polyline", { points: curve.map(([labels, share]) => `${x(labels)},${y(share)}`).join(" ") }),
    curve.map(([labels, share]) => el("circle", { cx: x(labels), cy: y(share), r: 2.5 })),
    [0, Math.round(most / 2), most].map((labels) => el("text", { x: x(labels), y: bottom + 15, "text-anchor": "middle" }, count(labels))),
    el("text", { x: (left + right) / 2, y: bottom + 31, "text-anchor": "middle" }, "labels"));
}
